#include "gradwire/builder.h"

#include <map>

#include "client/cpp/src/builder/graph.h"
#include "client/cpp/src/status.h"
#include "gradwire/ops.h"

namespace gradwire::client {
namespace {

using internal::Graph;
using internal::Id;

void CheckShape(Graph& graph, const Dimensions& shape, Location where) {
  for (const Dimension& axis : shape) {
    if (axis.size < Dimension::kOpen) graph.Fail(where, "an axis cannot have size ", axis.size);
  }
}

Value DeclareInput(Graph& graph, const std::string& name, DType dtype, const Dimensions& shape,
                   bool sparse, Location where) {
  CheckShape(graph, shape, where);
  return graph.AddInput(name, {.dtype = dtype, .shape = shape, .sparse = sparse}, where);
}

// The same sparse tensor as ONNX wants it: its places in order, and each only once.
absl::StatusOr<Tensor> Coalesce(const Tensor& sparse) {
  RETURN_IF_ERROR(sparse.Validate());
  if (!IsFloat(sparse.dtype()) || sparse.shape().empty()) {
    return Invalid("expected a sparse constant to be floating-point and have an axis, got ",
                   NameOf(sparse.dtype()), " with ", sparse.shape().size(), " axes");
  }
  const size_t rank = sparse.shape().size();
  BIND_OR_RETURN(places, sparse.coordinates()->As<int64_t>());
  const std::vector<double> elements = sparse.ToDoubles();
  std::map<absl::Span<const int64_t>, double> sums;
  for (size_t i = 0; i < elements.size(); ++i) sums[places.subspan(i * rank, rank)] += elements[i];

  std::vector<int64_t> ordered_places;
  std::vector<double> ordered_sums;
  for (const auto& [place, sum] : sums) {
    ordered_places.append_range(place);
    ordered_sums.push_back(sum);
  }
  const int64_t count = std::ssize(sums);
  BIND_OR_RETURN(stored, Tensor::FromDoubles(sparse.dtype(), {count}, ordered_sums));
  return Tensor::Sparse(sparse.shape(),
                        Tensor::Of<int64_t>({count, std::ssize(sparse.shape())}, ordered_places),
                        stored);
}

void CheckOutsideLambdas(Graph& graph, absl::string_view call, Location where) {
  if (&graph.current() != &graph.main()) graph.Fail(where, call, " is called inside a lambda");
}

}  // namespace

GraphBuilder::GraphBuilder() : graph_(std::make_shared<Graph>()) {}

Value GraphBuilder::Input(const std::string& name, DType dtype, const Dimensions& shape,
                          Location where) {
  return DeclareInput(*graph_, name, dtype, shape, /*sparse=*/false, where);
}

Value GraphBuilder::SparseInput(const std::string& name, DType dtype, const Dimensions& shape,
                                Location where) {
  return DeclareInput(*graph_, name, dtype, shape, /*sparse=*/true, where);
}

Value GraphBuilder::Weight(const std::string& name, const Tensor& initial, Location where) {
  if (const absl::Status valid = initial.Validate(); !valid.ok()) {
    graph_->Fail(where, "weight '", name, "': ", valid.message());
  } else if (!IsFloat(initial.dtype()) || initial.coordinates() != nullptr) {
    graph_->Fail(where, "weight '", name, "' must be dense and floating-point");
  }
  Value weight = graph_->AddInitializer(initial);
  graph_->SetName(graph_->Use(weight, where), name, where);
  return weight;
}

Value GraphBuilder::Constant(const Tensor& tensor, Location where) {
  if (tensor.coordinates() == nullptr) {
    if (const absl::Status valid = tensor.Validate(); !valid.ok()) {
      graph_->Fail(where, valid.message());
    }
    return graph_->Constant(tensor, where);
  }
  const absl::StatusOr<Tensor> sparse = Coalesce(tensor);
  if (!sparse.ok()) graph_->Fail(where, sparse.status().message());
  return graph_->Constant(sparse.value_or(Tensor()), where);
}

Value GraphBuilder::Name(const std::string& name, const Value& value, Location where) {
  CheckOutsideLambdas(*graph_, "Name", where);
  const Id id = graph_->Use(value, where);
  if (!graph_->tensor(id).name.empty()) {
    graph_->Fail(where, "the value is already named '", graph_->tensor(id).name, "'");
  }
  graph_->SetName(id, name, where);
  return value;
}

Value GraphBuilder::Output(const std::string& name, const Value& value, const Dimensions& shape,
                           Location where) {
  CheckOutsideLambdas(*graph_, "Output", where);
  CheckShape(*graph_, shape, where);
  const bool named = !graph_->tensor(graph_->Use(value, where)).name.empty();
  Value output = Name(name, named ? Identity(value, where) : value, where);
  const Id id = graph_->main().outputs.emplace_back(graph_->Use(output, where));
  graph_->tensor(id).shape = shape;
  return output;
}

absl::StatusOr<std::string> GraphBuilder::Build(Location where) const {
  CheckOutsideLambdas(*graph_, "Build", where);
  RETURN_IF_ERROR(graph_->status());
  if (graph_->main().outputs.empty()) {
    return Invalid(internal::LineOf(where), ": the graph has no Output");
  }
  return WriteOnnx(*graph_);
}

}  // namespace gradwire::client
