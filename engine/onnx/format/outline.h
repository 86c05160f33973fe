// An outline is a ModelProto whose tensors have, in place of their elements, a position in a list
// of Tensors. So it is small, whatever the size of its weights.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "engine/tensor/tensor.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// Appends `tensor` to the list, and makes `proto`, which keeps only its name, stand for it. The
// position goes in `segment`, a field that ONNX has never used.
inline void Outline(Tensor tensor, std::vector<Tensor>& tensors, onnx::TensorProto& proto) {
  onnx::TensorProto outline;
  outline.set_name(proto.name());
  outline.set_data_type(static_cast<int32_t>(tensor.dtype()));
  outline.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  outline.mutable_segment()->set_begin(std::ssize(tensors));
  proto.Swap(&outline);  // Unlike Clear, this frees the elements.
  tensors.push_back(std::move(tensor));
}

// Null for a tensor that was left as it came, such as one in a function that nothing calls.
inline const Tensor* FindOutlined(const onnx::TensorProto& proto,
                                  const std::vector<Tensor>& tensors) {
  const int64_t position = proto.has_segment() ? proto.segment().begin() : -1;
  return position >= 0 && position < std::ssize(tensors) ? &tensors[position] : nullptr;
}

}  // namespace gradwire
