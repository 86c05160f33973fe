#include "engine/tensor/tensor.h"

#include <cstring>

#include "engine/tensor/status.h"

namespace gradwire {
namespace {

absl::Status CheckBytes(const TensorType& type, absl::string_view bytes) {
  GW_RETURN_IF_ERROR(CheckShape(type.shape));
  if (std::ssize(bytes) != type.bytes()) {
    return InvalidArgument(ToString(type), " takes ", type.bytes(), " bytes, but ", bytes.size(),
                           " came");
  }
  if (type.dtype == DType::kBool && std::ranges::any_of(bytes, [](uint8_t b) { return b > 1; })) {
    return InvalidArgument("each byte of a bool tensor must be 0 or 1");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type) {
  GW_RETURN_IF_ERROR(CheckShape(type.shape));
  GW_ASSIGN_OR_RETURN(Buffer::Ptr buffer, Buffer::Allocate(type.bytes()));
  return Tensor(std::move(type), std::move(buffer));
}

absl::StatusOr<Tensor> Tensor::Zeros(TensorType type) {
  GW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(std::move(type)));
  std::memset(tensor.data_, 0, tensor.type_.bytes());
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Copy(TensorType type, absl::string_view bytes) {
  GW_RETURN_IF_ERROR(CheckBytes(type, bytes));
  GW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(std::move(type)));
  std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.data_));
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Borrow(TensorType type, absl::string_view bytes,
                                      std::shared_ptr<const void> owner) {
  if (bytes.empty() || reinterpret_cast<uintptr_t>(bytes.data()) % SizeOf(type.dtype) != 0) {
    return Copy(std::move(type), bytes);
  }
  GW_RETURN_IF_ERROR(CheckBytes(type, bytes));
  return Tensor(std::move(type), Buffer::Borrow(bytes.data(), std::move(owner)));
}

absl::StatusOr<Tensor> Tensor::Placeholder(TensorType type) {
  GW_RETURN_IF_ERROR(CheckShape(type.shape));
  return Tensor(std::move(type), Buffer::Borrow(nullptr, nullptr));
}

Tensor Tensor::Scalar(DType dtype, double value) {
  Tensor scalar = Allocate({dtype, {}}).value();
  scalar.SetDoubleAt(0, value);
  return scalar;
}

void Tensor::SetDoubleAt(int64_t index, double value) {
  VisitDType(dtype(), [&]<typename T>() { mutable_values<T>()[index] = static_cast<T>(value); });
}

double Tensor::DoubleAt(int64_t index) const {
  return VisitDType(dtype(), [&]<typename T>() { return static_cast<double>(values<T>()[index]); });
}

Dims Tensor::ToDims() const {
  return VisitDType(dtype(), [&]<typename T>() {
    Dims dims(size());
    std::ranges::transform(values<T>(), dims.begin(), [](T x) { return static_cast<int64_t>(x); });
    return dims;
  });
}

Tensor Tensor::Reshaped(Dims shape) const {
  Tensor reshaped = *this;
  reshaped.type_.shape = std::move(shape);
  return reshaped;
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  Tensor rows = *this;
  rows.type_.shape[0] = count;
  rows.data_ += first * Product(DimSpan(shape()).subspan(1)) * SizeOf(dtype());
  return rows;
}

}  // namespace gradwire
