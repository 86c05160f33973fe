// Models to and from files.
#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "tests/client/support.h"

namespace gradwire::client {
namespace {

namespace fs = std::filesystem;
using Code = absl::StatusCode;

constexpr int64_t kSize = 200'000;  // Its weights take more than one message.

class FilesTest : public testing::Test {
 protected:
  FilesTest() { fs::create_directories(folder_ / "inner"); }
  ~FilesTest() override { fs::remove_all(folder_); }

  // y = w * x, for a scalar x.
  std::string PutScaled() const {
    GraphBuilder graph;
    const Value x = graph.Input("x", DType::kFloat64, {});
    graph.Output("y", graph.Weight("w", Tensor::Vector<double>(weights_)) * x, {kSize});
    return Put(graph);
  }

  const Client client_ = TestClient();
  const Doubles weights_ = Doubles(kSize, 3);
  const fs::path folder_ =
      fs::path(testing::TempDir()) / ("gradwire-files-" + std::to_string(getpid()));
  const fs::path path_ = folder_ / "inner" / "m.onnx";
};

TEST_F(FilesTest, AnExportCanBePutBack) {
  for (const bool external : {false, true}) {
    const Exported exported = Ok(client_.Export(PutScaled(), path_, {.external_data = external}));
    EXPECT_EQ(exported.version, 1);
    EXPECT_EQ(exported.has_external_data, external);
    EXPECT_EQ(fs::file_size(path_) < kSize, external);
    Ok(client_.PutFile("back", path_));
    EXPECT_EQ(Ok(client_.Weights("back")).tensors.at("w").ToDoubles(), weights_);
  }
}

TEST_F(FilesTest, ExportsADerivative) {
  const DerivativeSpec derivative = {
      .inputs = {{"x", {}}}, .wrt = {"x"}, .cotangent = Shape{kSize}};
  Ok(client_.ExportDerivative(PutScaled(), path_, derivative));
  Ok(client_.PutFile("gradient", path_));
  const Tensors inputs = {{"x", Tensor::Scalar(1.0)},
                          {"y_cotangent", Tensor::Vector<double>(weights_)}};
  ExpectTensor(Ok(client_.Evaluate("gradient", inputs)).tensors.at("x_grad"), {}, {9 * kSize});
}

TEST_F(FilesTest, ExternalDataMustBeInsideTheFolder) {
  Ok(client_.Export(PutScaled(), path_, {.external_data = true}));
  const fs::path data = folder_ / "inner" / "m.onnx.data";
  fs::rename(data, folder_ / "inner-data");
  ExpectError(client_.PutFile("m", path_).status(), Code::kInvalidArgument, "is missing");
  fs::create_symlink(folder_ / "inner-data", data);
  ExpectError(client_.PutFile("m", path_).status(), Code::kInvalidArgument, "outside its folder");
}

TEST_F(FilesTest, AFailureLeavesNoFile) {
  ExpectError(client_.Export("absent", path_).status(), Code::kNotFound, "'absent'");
  ExpectError(client_.PutFile("m", path_).status(), Code::kNotFound, "cannot open");
  ExpectError(client_.Export(PutScaled(), path_ / "m.onnx").status(), Code::kFailedPrecondition,
              "cannot write");
  EXPECT_TRUE(fs::is_empty(folder_ / "inner"));
}

TEST(Tensor, ConvertsBFloat16) {
  const Doubles numbers = {-2, 1 + 0x1p-8, 1 + 0x1p-8 + 0x1p-40, 0x1p-133, 1e39};
  EXPECT_THAT(Ok(Tensor::FromDoubles(DType::kBFloat16, {5}, numbers)).ToDoubles(),
              testing::ElementsAre(-2, 1, 1 + 0x1p-7, 0x1p-133, INFINITY));
}

}  // namespace
}  // namespace gradwire::client
