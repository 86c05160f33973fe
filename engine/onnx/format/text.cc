#include <stdexcept>
#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/onnx/format/parse.h"
#include "engine/onnx/format/protos.h"
#include "engine/onnx/format/text_checks.h"
#include "engine/tensor/status.h"
#include "onnx/defs/parser.h"

namespace gradwire {
namespace {

constexpr size_t kMaxTextBytes = 16 << 20;

class Parser : public onnx::OnnxParser {
 public:
  // The base uses `start_` only to locate an error, by counting from there, and it goes on after
  // some errors. With nothing to count, a text full of those takes linear time.
  explicit Parser(const std::string& text) : OnnxParser(text.c_str()), text_(text) {
    start_ = end_;
  }

  absl::Status ParseModel(onnx::ModelProto& model) {
    std::string problem;
    try {
      const onnx::Common::Status status = Parse(model);
      if (status.IsOK()) return absl::OkStatus();
      // The lines before the last would have been the place.
      problem = status.ErrorMessage().substr(status.ErrorMessage().rfind('\n') + 1);
    } catch (const std::logic_error&) {  // From std::stof and its kin.
      problem = "a number is missing, malformed or out of range";
    }
    return At(text_, next_ - text_.data(), InvalidArgument(problem));
  }

 private:
  absl::string_view text_;
};

}  // namespace

absl::StatusOr<ModelFile> ParseText(const Upload& upload, ModelSource& source) {
  absl::string_view text = upload.content;
  if (text.size() > kMaxTextBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "ONNX text is limited to ", kMaxTextBytes >> 20, " MiB: save the model as a binary file"));
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");  // The byte order mark that some editors write.
  // The parser ends a comment at a line feed alone, and needs a NUL at the end.
  const std::string terminated = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  GW_RETURN_IF_ERROR(CheckText(terminated));
  onnx::ModelProto model;
  GW_RETURN_IF_ERROR(Parser(terminated).ParseModel(model));
  return ReadModel(model, upload, source);
}

}  // namespace gradwire
