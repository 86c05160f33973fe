#include "engine/onnx/format/text_checks.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// The parser recurses once for each level of braces.
constexpr int kMaxBraces = 32;
// Each may cost the parser a hundred bytes. The elements of tensors are cheap, and do not count.
constexpr int kMaxTokens = 1 << 21;

struct Token {
  enum Kind : uint8_t { kEnd, kSymbol, kWord, kInteger, kFloat, kString };
  Kind kind = kEnd;
  absl::string_view text;

  bool is_literal() const { return kind >= kInteger; }
};

// Strings and comments end where the parser has them end: it knows no escapes.
Token NextToken(absl::string_view& rest) {
  while (absl::StartsWith(rest = absl::StripLeadingAsciiWhitespace(rest), "#")) {
    rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
  }
  const auto take = [&](Token::Kind kind, size_t length) {
    const Token token{kind, rest.substr(0, length)};
    rest.remove_prefix(token.text.size());
    return token;
  };
  if (rest.empty()) return take(Token::kEnd, 0);
  if (rest[0] == '"') return take(Token::kString, std::min(rest.find('"', 1), rest.size()) + 1);
  if (absl::ascii_isdigit(rest[0]) || rest[0] == '-') {
    const size_t length = rest.find_first_not_of("0123456789.eE+-");
    const bool whole = rest.substr(0, length).find_first_of(".eE") == absl::string_view::npos;
    return take(whole ? Token::kInteger : Token::kFloat, length);
  }
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const size_t length = std::ranges::find_if_not(rest, in_word) - rest.begin();
  return length > 0 ? take(Token::kWord, length) : take(Token::kSymbol, 1);
}

class Checker {
 public:
  absl::Status Check(const Token& token) {
    if (token.text == "{" && ++nesting_ > kMaxBraces) {
      return absl::ResourceExhaustedError(
          absl::StrCat("braces are nested more than ", kMaxBraces, " deep"));
    }
    if (token.text == "}") --nesting_;
    if (IsElementType(token)) element_type_ = token.text;
    place_ = PlaceOf(token);
    if (place_ != Place::kTensor && ++tokens_ > kMaxTokens) {
      return absl::ResourceExhaustedError(
          absl::StrCat("ONNX text is limited to ", kMaxTokens, " words, numbers and signs"));
    }
    if (place_ == Place::kTensor && token.is_literal()) GW_RETURN_IF_ERROR(CheckElement(token));
    if (place_ == Place::kList && token.text != ",") GW_RETURN_IF_ERROR(CheckListItem(token));
    if (token.text == "[" && previous_.text == "=") place_ = Place::kList;
    previous_ = token;
    return absl::OkStatus();
  }

 private:
  enum class Place : uint8_t { kElsewhere, kTensor, kList };

  Place PlaceOf(const Token& token) const {
    if (token.is_literal() && previous_.text == "{") return Place::kTensor;
    const bool leaves =
        place_ == Place::kTensor ? !token.is_literal() && token.text != "," : token.text == "]";
    return leaves ? Place::kElsewhere : place_;
  }

  // The parser reads the elements of these into an int32, whatever their size.
  static bool IsNarrow(absl::string_view type) {
    constexpr std::array<absl::string_view, 6> kTypes = {"bool",   "int8",  "uint8",
                                                         "uint16", "int16", "int32"};
    return std::ranges::contains(kTypes, type);
  }

  static bool IsElementType(const Token& token) {
    constexpr std::array<absl::string_view, 8> kOthers = {"float",  "double", "float16", "bfloat16",
                                                          "string", "int64",  "uint32",  "uint64"};
    return token.kind == Token::kWord &&
           (IsNarrow(token.text) || std::ranges::contains(kOthers, token.text));
  }

  absl::Status CheckElement(const Token& token) const {
    if (absl::EndsWith(element_type_, "float16")) {
      return absl::UnimplementedError(absl::StrCat(
          element_type_, " elements are not supported in text: use Cast, or a binary file"));
    }
    int32_t narrow = 0;
    if (token.kind == Token::kInteger &&
        ((IsNarrow(element_type_) && !absl::SimpleAtoi(token.text, &narrow)) ||
         (absl::StartsWith(element_type_, "uint") && token.text[0] == '-'))) {
      return InvalidArgument("the number is out of range for ", element_type_);
    }
    return absl::OkStatus();
  }

  absl::Status CheckListItem(const Token& token) {
    if (previous_.text == "[") list_kind_ = token.kind;
    if (token.is_literal() && token.kind == list_kind_) return absl::OkStatus();
    return InvalidArgument(
        "a list must hold only integers, only floats (such as 1.0) or only strings");
  }

  int nesting_ = 0;
  int tokens_ = 0;
  Place place_ = Place::kElsewhere;
  Token previous_;
  absl::string_view element_type_;  // The last one named, which is that of a tensor that follows.
  Token::Kind list_kind_ = Token::kEnd;
};

}  // namespace

absl::Status CheckText(absl::string_view text) {
  if (const size_t nul = text.find('\0'); nul != absl::string_view::npos) {
    return At(text, nul, InvalidArgument("ONNX text cannot hold a NUL byte"));
  }
  Checker checker;
  absl::string_view rest = text;
  for (Token token = NextToken(rest); token.kind != Token::kEnd; token = NextToken(rest)) {
    const absl::Status status = checker.Check(token);
    if (!status.ok()) return At(text, token.text.data() - text.data(), status);
  }
  return absl::OkStatus();
}

absl::Status At(absl::string_view text, size_t offset, const absl::Status& status) {
  const absl::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // 0 if there is none.
  return Within(status, "line ", std::ranges::count(before, '\n') + 1, ", column ",
                before.size() - line_start + 1);
}

}  // namespace gradwire
