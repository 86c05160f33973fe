#include "server/rpc/tensor_decoder.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"
#include "server/rpc/numbers.h"

namespace gradwire::server {
namespace {

// The declaration of an input or output. Other tensors have none, and are taken to be of the
// floating-point type that the graph works in.
TensorSpec SpecOf(const Graph& graph, absl::string_view name) {
  for (const auto* specs : {&graph.inputs(), &graph.outputs()}) {
    const auto found = std::ranges::find(*specs, name, &TensorSpec::name);
    if (found != specs->end()) return *found;
  }
  for (const auto* specs : {&graph.outputs(), &graph.inputs()}) {
    const auto found = std::ranges::find_if(*specs, IsFloat, &TensorSpec::dtype);
    if (found != specs->end()) return {.dtype = found->dtype};
  }
  return {};
}

TensorSpec SpecOfTarget(const Graph& graph, const Loss& loss) {
  TensorSpec spec = SpecOf(graph, loss.tensor);
  if (loss.kind != Loss::Kind::kCrossEntropy) return spec;
  spec.dtype = DType::kInt64;
  if (spec.shape && !spec.shape->empty()) {
    spec.shape->pop_back();
  } else {
    spec.shape = std::vector<DimSpec>(1);
  }
  return spec;
}

// The shape of `count` numbers that came without one.
absl::StatusOr<Dims> InferShape(const TensorSpec& spec, int64_t count) {
  if (!spec.shape) return count == 1 ? Dims{} : Dims{count};
  Dims shape;
  for (const DimSpec& dim : *spec.shape) shape.push_back(dim.size);
  int64_t* const open = std::ranges::find(shape, DimSpec::kAny);
  if (open == shape.end()) return shape;
  if (std::ranges::count(shape, DimSpec::kAny) > 1) {
    return InvalidArgument("it needs a shape, as ", ToString(spec), " has several open axes");
  }
  *open = 1;
  GW_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t known = Product(shape);
  if (known == 0 || count % known != 0) {
    return InvalidArgument(count, " numbers do not make a ", ToString(spec));
  }
  *open = count / known;
  return shape;
}

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> TensorDecoder::Inputs(const TensorMessages& messages,
                                                               const Loss* loss) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(messages.size());
  for (const v1::Tensor& message : messages) {
    const std::string& name = message.name();
    absl::StatusOr<Tensor> tensor = Decode(message, [&] {
      if (const TensorSpec* input = graph_.FindInput(name)) return *input;
      if (loss != nullptr && name == loss->target) return SpecOfTarget(graph_, *loss);
      return TensorSpec{};  // Any will do: the engine refuses the name, and lists the right ones.
    });
    if (!tensor.ok()) return Within(tensor.status(), "tensor '", name, "'");
    tensors.push_back({name, *std::move(tensor)});
  }
  return tensors;
}

absl::StatusOr<Tensor> TensorDecoder::Cotangent(const v1::Tensor& message, absl::string_view of) {
  if (of.empty() && graph_.outputs().size() == 1) of = graph_.outputs().front().name;
  absl::StatusOr<Tensor> tensor = Decode(message, [&] { return SpecOf(graph_, of); });
  if (!tensor.ok()) return Within(tensor.status(), "the cotangent");
  return tensor;
}

absl::StatusOr<v1::Encoding> TensorDecoder::ReplyEncoding(v1::Encoding requested) const {
  if (!v1::Encoding_IsValid(requested)) {
    return InvalidArgument("encoding must be RAW or NUMBERS, not ", requested);
  }
  if (requested != v1::ENCODING_UNSPECIFIED) return requested;
  return saw_raw_ ? v1::RAW : v1::NUMBERS;
}

absl::StatusOr<Tensor> TensorDecoder::Decode(const v1::Tensor& message,
                                             absl::FunctionRef<TensorSpec()> expected) {
  const std::optional<DType> dtype = DTypeFromNumber(message.dtype());
  if (!dtype && message.dtype() != v1::DTYPE_UNSPECIFIED) {
    return InvalidArgument("there is no dtype numbered ", message.dtype());
  }
  Dims shape(message.shape().begin(), message.shape().end());

  if (message.has_raw()) {
    saw_raw_ = true;
    if (!dtype) return InvalidArgument("raw bytes need a dtype");
    if (CountNumbers(message) > 0) return InvalidArgument("it has both raw bytes and numbers");
    return Tensor::Borrow({*dtype, std::move(shape)}, message.raw(), request_);
  }
  if (dtype && !shape.empty()) return ReadNumbers(message, {*dtype, std::move(shape)});
  const TensorSpec spec = expected();
  if (shape.empty()) {
    GW_ASSIGN_OR_RETURN(shape, InferShape(spec, CountNumbers(message)));
  }
  return ReadNumbers(message, {dtype.value_or(spec.dtype), std::move(shape)});
}

}  // namespace gradwire::server
