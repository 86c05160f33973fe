// Writes standard ONNX.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/program/program.h"

namespace gradwire {

struct ModelSource;

struct ExportOptions {
  std::string data_location = "model.onnx.data";  // What the model calls its file of external data.
  bool external_data = false;  // Whether to have one even if the model would be under 2 GiB.
  bool training = false;       // For ExportModel: whether nodes stay in training mode.
};

struct OnnxFiles {
  // A tensor whose bytes start at `offset` of the external data. Zeros fill the gaps.
  struct Placed {
    int64_t offset;
    Tensor tensor;
  };

  std::string model;         // A serialised ModelProto.
  std::vector<Placed> data;  // By offset. Empty if the model has no external data.
};

// The file that `source` came from, with the weights of `model`, which descends from that import.
// Gradwire's own operators get function bodies.
absl::StatusOr<OnnxFiles> ExportModel(const ModelSource& source, const Model& model,
                                      const ExportOptions& options = {});

struct ProgramSignature {
  // One for each input of the program. Those with a tensor become initializers.
  std::vector<NamedTensor> inputs;
  std::vector<std::string> outputs;
};

// A model of ONNX's own operators, with static shapes. A name that is taken gets a suffix, "#2".
absl::StatusOr<OnnxFiles> ExportProgram(const ProgramPtr& program,
                                        const ProgramSignature& signature,
                                        const ExportOptions& options = {});

// Whether an instruction has a form as one node, apart from its usual one: Gemm for a product of
// matrices, and for an element-wise primitive that ONNX lacks, its name in kPrimitiveDomain.
inline constexpr const char* kPrimitiveDomain = "ai.gradwire.primitive";
bool HasWholeForm(const Program& program, ValueId id);

struct DeviceModel {
  std::string onnx;                    // A serialised ModelProto, without external data.
  std::vector<std::string> operators;  // Of all nodes but the Identity before each output.
};

// As ExportProgram, but float16 stays float16, and each instruction's result has its type declared.
// `constants` is empty or has one for each input. `whole` says which instructions take that form if
// they have it.
absl::StatusOr<DeviceModel> ExportForDevice(const Program& program,
                                            absl::Span<const Tensor> constants,
                                            const std::vector<bool>& whole);

}  // namespace gradwire
