#include <bit>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/onnx/element_type.h"
#include "engine/onnx/format/outline.h"
#include "engine/onnx/format/protos.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// No machine could hold a tensor past the limit, so the file is wrong and not just large.
absl::Status CheckDeclaredShape(DimSpan shape) {
  const absl::Status status = CheckShape(shape);
  return status.ok() ? status : InvalidArgument(status.message());
}

// The field that holds elements of type T, unless they are raw bytes.
template <typename T>
const auto& ElementsOf(const onnx::TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_data();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_data();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return proto.int64_data();
  } else if constexpr (std::is_same_v<T, uint32_t> || std::is_same_v<T, uint64_t>) {
    return proto.uint64_data();
  } else {
    return proto.int32_data();
  }
}

template <typename T>
absl::StatusOr<Tensor> CopyElements(const onnx::TensorProto& proto, const TensorType& type) {
  const auto& elements = ElementsOf<T>(proto);
  if (elements.size() != type.size()) {
    return InvalidArgument(ToString(type), " takes ", type.size(), " elements, but ",
                           elements.size(), " came");
  }
  GW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  T* next = tensor.mutable_values<T>().data();
  for (const auto element : elements) {
    // A float of 16 bits is stored as the integer that has its bits.
    using Stored = std::conditional_t<IsHalf(DTypeOf<T>()), uint16_t, T>;
    const auto narrowed = static_cast<Stored>(element);
    if (std::is_integral_v<Stored> && narrowed != element) {
      return InvalidArgument(element, " is out of range for ", Name(type.dtype));
    }
    *next++ = std::bit_cast<T>(narrowed);
  }
  return tensor;
}

absl::StatusOr<Tensor> CopyData(const onnx::TensorProto& proto, const TensorType& type) {
  if (proto.has_raw_data()) return Tensor::Copy(type, proto.raw_data());
  return VisitDType(type.dtype, [&]<typename T>() { return CopyElements<T>(proto, type); });
}

bool IsExternal(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

// The dense and the sparse message have the same fields.
template <typename Proto>
absl::StatusOr<TensorSpec> ReadTensorType(const Proto& type, bool is_sparse) {
  TensorSpec spec{.is_sparse = is_sparse};
  GW_ASSIGN_OR_RETURN(spec.dtype, ElementType(type.elem_type()));
  if (!type.has_shape()) return spec;

  std::vector<DimSpec>& shape = spec.shape.emplace();
  Dims smallest;
  for (const auto& dim : type.shape().dim()) {
    GW_RETURN_IF_ERROR(CheckName(dim.dim_param()));
    // Some converters write -1 for an open axis.
    const bool fixed = dim.has_dim_value() && dim.dim_value() != -1;
    shape.push_back({fixed ? dim.dim_value() : DimSpec::kAny, dim.dim_param()});
    smallest.push_back(fixed ? dim.dim_value() : 1);
  }
  GW_RETURN_IF_ERROR(CheckDeclaredShape(smallest));
  return spec;
}

}  // namespace

absl::StatusOr<Tensor> TensorReader::Take(onnx::TensorProto& proto) {
  TensorType type{.shape = {proto.dims().begin(), proto.dims().end()}};
  GW_ASSIGN_OR_RETURN(type.dtype, ElementType(proto.data_type()));
  GW_RETURN_IF_ERROR(CheckDeclaredShape(type.shape));
  GW_ASSIGN_OR_RETURN(Tensor tensor,
                      IsExternal(proto) ? external_.Reserve(proto, type) : CopyData(proto, type));
  tensor.buffer().Seal();
  Outline(tensor, taken_, proto);
  return tensor;
}

// From a position in the flat tensor for each value, or a row of coordinates, to the latter.
absl::StatusOr<Tensor> TensorReader::TakeCoordinates(onnx::TensorProto& proto, int64_t count,
                                                     DimSpan shape) {
  const int64_t rank = std::ssize(shape);
  const TensorType type{DType::kInt64, {count, rank}};
  if (count == 0 && proto.dims().empty()) return Tensor::Zeros(type);
  if (IsExternal(proto)) {
    return absl::UnimplementedError("the indices of a sparse tensor cannot be external data");
  }
  GW_ASSIGN_OR_RETURN(Tensor given, Take(proto));
  const bool flat = given.type() == TensorType{DType::kInt64, {count}};
  if (!flat && given.type() != type) {
    return InvalidArgument("the indices must be int64[", count, "] or ", ToString(type), ", not ",
                           ToString(given.type()));
  }
  const absl::Span<const int64_t> indices = given.values<int64_t>();
  const int64_t total = Product(shape);
  for (int64_t i = 0; i < given.size(); ++i) {
    if (indices[i] >= 0 && indices[i] < (flat ? total : shape[i % rank])) continue;
    return InvalidArgument("index ", indices[i], " of value ", flat ? i : i / rank,
                           " is out of range for the shape ", ToString(shape));
  }
  if (!flat) return given;
  GW_ASSIGN_OR_RETURN(Tensor coordinates, Tensor::Allocate(type));
  const Dims strides = StridesOf(shape);
  int64_t* next = coordinates.mutable_values<int64_t>().data();
  for (const int64_t index : indices) {
    for (int64_t axis = 0; axis < rank; ++axis) *next++ = index / strides[axis] % shape[axis];
  }
  return coordinates;
}

absl::StatusOr<SparseTensor> TensorReader::Take(onnx::SparseTensorProto& proto) {
  Dims shape(proto.dims().begin(), proto.dims().end());
  GW_RETURN_IF_ERROR(CheckDeclaredShape(shape));
  SparseTensor sparse;
  GW_ASSIGN_OR_RETURN(sparse.values, Take(*proto.mutable_values()));
  if (sparse.values.rank() != 1) {
    return InvalidArgument("the values must have one axis, not ", sparse.values.rank());
  }
  GW_ASSIGN_OR_RETURN(sparse.indices,
                      TakeCoordinates(*proto.mutable_indices(), sparse.values.size(), shape));
  shape.insert(shape.begin(), 0);
  GW_ASSIGN_OR_RETURN(sparse.shape, Tensor::Zeros({DType::kBool, shape}));
  sparse.indices.buffer().Seal();
  sparse.shape.buffer().Seal();
  return sparse;
}

absl::StatusOr<TensorSpec> ReadType(const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return ReadTensorType(type.tensor_type(), false);
  if (type.has_sparse_tensor_type()) return ReadTensorType(type.sparse_tensor_type(), true);
  if (type.value_case() == onnx::TypeProto::VALUE_NOT_SET) return InvalidArgument("it has no type");
  if (type.sequence_type().elem_type().has_map_type()) {  // What ZipMap gives.
    return TensorSpec{.dtype = DType::kFloat32, .shape = std::vector<DimSpec>(2)};
  }
  return absl::UnimplementedError(
      "sequences, maps and optionals are not supported as a model's inputs and outputs");
}

}  // namespace gradwire
