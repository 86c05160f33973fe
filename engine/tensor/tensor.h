// A dense tensor in host memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/shape.h"

namespace gradwire {

// A type and a view of a shared Buffer: copies are cheap and share their elements. Only whoever
// allocated a tensor writes to it, and only before handing it on.
class Tensor {
 public:
  Tensor() = default;  // No tensor: false when tested.

  // These check the shape, and fail if memory runs out.
  static absl::StatusOr<Tensor> Allocate(TensorType type);
  static absl::StatusOr<Tensor> Zeros(TensorType type);

  // From little-endian, row-major bytes. These also check the byte count and that bools are 0 or 1.
  static absl::StatusOr<Tensor> Copy(TensorType type, absl::string_view bytes);
  // Copies only if `bytes` is misaligned for the dtype. See Buffer::Borrow for `owner`.
  static absl::StatusOr<Tensor> Borrow(TensorType type, absl::string_view bytes,
                                       std::shared_ptr<const void> owner);

  // A type without elements, for calls that only check shapes. Its data is null.
  static absl::StatusOr<Tensor> Placeholder(TensorType type);

  // For small values that the caller knows to be well-formed.
  static Tensor Scalar(DType dtype, double value);
  template <typename T>
  static Tensor Of(Dims shape, absl::Span<const T> values) {
    Tensor tensor = Allocate({DTypeOf<T>(), std::move(shape)}).value();
    std::ranges::copy(values, tensor.mutable_values<T>().begin());
    return tensor;
  }

  explicit operator bool() const { return buffer_ != nullptr; }
  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Dims& shape() const { return type_.shape; }
  int rank() const { return type_.rank(); }
  int64_t size() const { return type_.size(); }

  const std::byte* data() const { return data_; }
  std::byte* mutable_data() { return data_; }
  absl::string_view bytes() const {
    return {reinterpret_cast<const char*>(data_), static_cast<size_t>(type_.bytes())};
  }
  // T must be the C++ type of dtype().
  template <typename T>
  absl::Span<const T> values() const {
    return absl::MakeConstSpan(reinterpret_cast<const T*>(data_), size());
  }
  template <typename T>
  absl::Span<T> mutable_values() {
    return absl::MakeSpan(reinterpret_cast<T*>(data_), size());
  }
  Buffer& buffer() const { return *buffer_; }

  // One element of any dtype, by its row-major position.
  double DoubleAt(int64_t index) const;
  void SetDoubleAt(int64_t index, double value);
  // The elements of an integer tensor, such as a shape or a list of axes.
  Dims ToDims() const;

  // A view of the same elements in another shape of the same size.
  Tensor Reshaped(Dims shape) const;
  // A view of `count` rows along the first axis.
  Tensor Rows(int64_t first, int64_t count) const;

 private:
  Tensor(TensorType type, Buffer::Ptr buffer)
      : type_(std::move(type)), buffer_(std::move(buffer)), data_(buffer_->data()) {}

  TensorType type_;
  Buffer::Ptr buffer_;
  std::byte* data_ = nullptr;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace gradwire
