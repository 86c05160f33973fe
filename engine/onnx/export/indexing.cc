#include "engine/onnx/export/indexing.h"

#include <limits>

namespace gradwire {
namespace {

// A table, and a selection of its places along one axis, each seen as [lists, outer, ., inner].
// There is a list of `count` indices for each place in the table's first `shared` axes.
class Indexing {
 public:
  Indexing(GraphWriter& graph, const TensorType& table, int64_t axis, int64_t shared,
           int64_t index_count)
      : graph_(graph), table_(table) {
    const DimSpan shape = table.shape;
    const int64_t lists = Product(shape.first(shared));
    table_shape_ = {lists, Product(shape.subspan(shared, axis - shared)), shape[axis],
                    Product(shape.subspan(axis + 1))};
    selection_shape_ = table_shape_;
    selection_shape_[2] = lists == 0 ? 0 : index_count / lists;
  }

  std::string Gather(const std::string& table, const std::string& indices, DimSpan shape) {
    const Strings inputs = {graph_.Reshape(table, table_shape_), ForEachElement(indices)};
    return graph_.Reshape(graph_.Add("GatherElements", inputs, {{"axis", int64_t{2}}}), shape);
  }

  // `reduction` combines the selection with a table that is `initial` everywhere.
  std::string Scatter(const std::string& selection, const std::string& indices,
                      const std::string& reduction, const Tensor& initial) {
    const Strings inputs = {graph_.Expand(graph_.Constant(initial), table_shape_),
                            ForEachElement(indices), graph_.Reshape(selection, selection_shape_)};
    const Attributes attributes = {{"axis", int64_t{2}}, {"reduction", reduction}};
    return graph_.Reshape(graph_.Add("ScatterElements", inputs, attributes), table_.shape);
  }

  std::string ScatterAdd(const std::string& selection, const std::string& indices) {
    return Scatter(selection, indices, "add", Tensor::Scalar(table_.dtype, 0));
  }

 private:
  std::string ForEachElement(const std::string& indices) {
    return graph_.Expand(graph_.Reshape(indices, {selection_shape_[0], 1, selection_shape_[2], 1}),
                         selection_shape_);
  }

  GraphWriter& graph_;
  const TensorType& table_;
  Dims table_shape_;
  Dims selection_shape_;
};

Tensor Lowest(DType dtype) {
  return VisitDType(dtype, [&]<typename T>() {
    if constexpr (std::is_integral_v<T>) {
      return Tensor::Scalar(dtype, static_cast<double>(std::numeric_limits<T>::min()));
    } else {
      return Tensor::Scalar(dtype, -std::numeric_limits<double>::infinity());
    }
  });
}

}  // namespace

std::string WriteSlice(const Writing& w) {
  const Dims& a = w.instruction.attributes;
  const int64_t axis = a[0];
  const int64_t start = a[1];
  const int64_t step = a[2];
  const int64_t last = start + (w.instruction.type.shape[axis] - 1) * step;
  // A negative end would count from the other side.
  const int64_t end = step > 0 ? last + 1 : last - 1 - w.operand(0).type.shape[axis];
  GraphWriter& g = w.graph;
  return g.Add("Slice",
               {w.operands[0], g.Ints({start}), g.Ints({end}), g.Ints({axis}), g.Ints({step})});
}

std::string WriteGather(const Writing& w) {
  const Dims& a = w.instruction.attributes;
  if (a[1] == 0) return w.graph.Add("Gather", w.operands, {{"axis", a[0]}});
  return Indexing(w.graph, w.operand(0).type, a[0], a[1], w.operand(1).type.size())
      .Gather(w.operands[0], w.operands[1], w.instruction.type.shape);
}

std::string WriteScatterAdd(const Writing& w) {
  const Dims& a = w.instruction.attributes;
  return Indexing(w.graph, w.instruction.type, a[0], a[1], w.operand(1).type.size())
      .ScatterAdd(w.operands[0], w.operands[1]);
}

std::string WriteUnslice(const Writing& w) {
  const TensorType& type = w.instruction.type;
  const Dims& a = w.instruction.attributes;
  const int64_t axis = a[0];
  const int64_t start = a[1];
  const int64_t step = a[2];
  const int64_t count = w.operand(0).type.shape[axis];
  if (step != 1) {
    return Indexing(w.graph, type, axis, 0, count)
        .ScatterAdd(w.operands[0], w.graph.Range(start, count, step));
  }
  Dims pads(2 * type.shape.size(), 0);
  pads[axis] = start;
  pads[type.rank() + axis] = type.shape[axis] - start - count;
  return w.graph.Add("Pad", {w.operands[0], w.graph.Ints(pads)});
}

std::string WriteScatterMax(const Writing& w) {
  const TensorType& type = w.instruction.type;
  const int64_t axis = w.instruction.attributes[0];
  return Indexing(w.graph, type, axis, axis, w.operand(1).type.size())
      .Scatter(w.operands[0], w.operands[1], "max", Lowest(type.dtype));
}

std::string WriteArgSort(const Writing& w) {
  const Dims& a = w.instruction.attributes;
  const Strings inputs = {w.operands[0], w.graph.Ints({w.instruction.type.shape[a[0]]})};
  return w.graph.AddMany("TopK", inputs, {{"axis", a[0]}, {"largest", a[1]}}, 2)[1];
}

}  // namespace gradwire
