// Turns an ONNX model into a list of the simulator's kernels.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/plugins/npu_sim/kernels.h"
#include "gradwire/plugin.h"

namespace gradwire::npu_sim {

class CompiledModel {
 public:
  // Throws plugin::Unsupported, with the reason, for a model that the simulator cannot run.
  explicit CompiledModel(const GwProgram& program);

  size_t input_count() const { return input_count_; }
  size_t output_count() const { return outputs_.size(); }
  void Run(std::span<const GlobalTensor> inputs, std::span<const GlobalTensor> outputs) const;

 private:
  class Reader;

  // Tensors are numbered: the inputs, then the initializers, and then the result of each step.
  struct Step {
    std::variant<ElementwiseKernel, MatMulKernel> kernel;
    std::vector<size_t> inputs;
    int64_t bytes;
  };

  size_t input_count_ = 0;
  std::vector<std::string> initializers_;
  std::vector<Step> steps_;
  std::vector<size_t> outputs_;
};

}  // namespace gradwire::npu_sim
