// The tensors that a client sends and receives.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace gradwire::client {

// The bits of an IEEE half-precision number. Tensor::FromDoubles and ToDoubles convert it.
struct Float16 {
  uint16_t bits = 0;
};

// The upper half of the bits of a float. The same two convert it.
struct BFloat16 {
  uint16_t bits = 0;
};

// X(enumerator, ONNX's number, element type, name)
#define GRADWIRE_CLIENT_DTYPES(X)     \
  X(kFloat32, 1, float, "float32")    \
  X(kUint8, 2, uint8_t, "uint8")      \
  X(kInt8, 3, int8_t, "int8")         \
  X(kUint16, 4, uint16_t, "uint16")   \
  X(kInt16, 5, int16_t, "int16")      \
  X(kInt32, 6, int32_t, "int32")      \
  X(kInt64, 7, int64_t, "int64")      \
  X(kBool, 9, bool, "bool")           \
  X(kFloat16, 10, Float16, "float16") \
  X(kFloat64, 11, double, "float64")  \
  X(kUint32, 12, uint32_t, "uint32")  \
  X(kUint64, 13, uint64_t, "uint64")  \
  X(kBFloat16, 16, BFloat16, "bfloat16")

enum class DType : uint8_t {
#define GRADWIRE_ENUMERATOR(enumerator, number, type, name) enumerator = (number),
  GRADWIRE_CLIENT_DTYPES(GRADWIRE_ENUMERATOR)
#undef GRADWIRE_ENUMERATOR
};

template <typename T>
struct DTypeOf;
#define GRADWIRE_DTYPE_OF(enumerator, number, type, name) \
  template <>                                             \
  struct DTypeOf<type> : std::integral_constant<DType, DType::enumerator> {};
GRADWIRE_CLIENT_DTYPES(GRADWIRE_DTYPE_OF)
#undef GRADWIRE_DTYPE_OF

absl::string_view NameOf(DType dtype);
size_t SizeOf(DType dtype);
bool IsFloat(DType dtype);

using Shape = std::vector<int64_t>;

// An axis of a declared shape: a size, or an open one with a name such as "batch".
struct Dimension {
  static constexpr int64_t kOpen = -1;

  Dimension() = default;
  template <std::integral T>
  Dimension(T size) : size(static_cast<int64_t>(size)) {}
  Dimension(std::string symbol) : symbol(std::move(symbol)) {}
  Dimension(const char* symbol) : symbol(symbol) {}

  bool operator==(const Dimension&) const = default;

  int64_t size = kOpen;
  std::string symbol;
};
using Dimensions = std::vector<Dimension>;

// A dtype, a shape and elements in row-major order. It is immutable, and copies share the elements.
//
// A tensor whose parts do not fit together can be made, so that one may be written inside a call.
// Whatever is given it fails with the status of Validate.
class Tensor {
 public:
  // An empty float32 vector.
  Tensor() : Tensor(DType::kFloat32, {0}, {}) {}

  // Copies little-endian elements.
  Tensor(DType dtype, Shape shape, absl::string_view bytes);

  template <typename T>
  static Tensor Of(Shape shape, absl::Span<const T> elements) {
    return Tensor(DTypeOf<T>::value, std::move(shape),
                  {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)});
  }
  template <typename T>
  static Tensor Vector(absl::Span<const T> elements) {
    return Of<T>({static_cast<int64_t>(elements.size())}, elements);
  }
  template <typename T>
  static Tensor Scalar(T element) {
    return Of<T>({}, absl::Span<const T>(&element, 1));
  }

  // Rounds to a floating-point dtype. Any other must hold each number exactly.
  static absl::StatusOr<Tensor> FromDoubles(DType dtype, Shape shape,
                                            absl::Span<const double> numbers);

  // Zeros but for the n `elements`, whose places are the rows of `coordinates`, int64[n, rank].
  // Elements at the same place add up.
  static Tensor Sparse(Shape shape, const Tensor& coordinates, const Tensor& elements);

  absl::Status Validate() const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // Null for a dense tensor.
  const Tensor* coordinates() const { return coordinates_.get(); }

  // The rest are about the stored elements: for a sparse tensor, not the zeros between them.
  int64_t size() const { return static_cast<int64_t>(bytes_->size() / SizeOf(dtype_)); }
  absl::string_view bytes() const { return {bytes_->data(), bytes_->size()}; }
  std::vector<double> ToDoubles() const;

  // A view that lasts as long as the tensor or a copy of it. Fails unless T is the element type.
  template <typename T>
  absl::StatusOr<absl::Span<const T>> As() const {
    if (dtype_ != DTypeOf<T>::value) return NotOf(DTypeOf<T>::value);
    return absl::Span<const T>(reinterpret_cast<const T*>(bytes_->data()), size());
  }

 private:
  absl::Status NotOf(DType wanted) const;

  DType dtype_;
  Shape shape_;
  std::shared_ptr<const std::vector<char>> bytes_;
  std::shared_ptr<const Tensor> coordinates_;
};

using Tensors = std::map<std::string, Tensor>;
using Names = std::vector<std::string>;

}  // namespace gradwire::client
