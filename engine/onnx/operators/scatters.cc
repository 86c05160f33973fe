// Operators that write updates into a tensor. Each sees it as a table of rows.
#include <string>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

// A table [length, width], updates [count, width] and the row in [0, length) that each goes to.
struct Scatter {
  Value table;
  Value updates;
  Value rows;
  int64_t length;

  Builder& builder() const { return table.builder(); }
  int64_t count() const { return rows.size(); }
};

// Of the updates to one row, the last wins.
Value Replace(const Scatter& s) {
  const Value last = ScatterMax(Iota(s.builder(), s.count()), s.rows, s.length);
  const Value source =
      Select(Less(last, 0.0), Iota(s.builder(), s.length), last + static_cast<double>(s.length));
  return Gather(Concat({s.table, s.updates}, 0), source, 0);
}

Value Total(const Scatter& s) { return s.table + ScatterAdd(s.updates, s.rows, 0, s.length); }

// The row's old value counts as one of the terms. Integers round down.
Value Average(const Scatter& s) {
  const DType dtype = s.table.dtype();
  const bool widens_to_int64 = IsInteger(dtype) && dtype != DType::kUint64;
  const DType wide = widens_to_int64 ? DType::kInt64 : Widened(dtype);
  const Value ones = Full(s.builder(), {DType::kInt64, {s.count(), 1}}, 1);
  const Value terms = Cast(1 + ScatterAdd(ones, s.rows, 0, s.length), wide);
  const Value total = Total({Cast(s.table, wide), Cast(s.updates, wide), s.rows, s.length});
  if (!widens_to_int64) return Cast(total / terms, dtype);
  return Cast(total / terms - Cast(Less(Rem(total, terms), 0.0), wide), dtype);
}

// The old values go in as updates, so that a tie with one shares the gradient evenly.
Value Maximum(const Scatter& s) {
  return ScatterMax(Concat({s.table, s.updates}, 0),
                    Concat({Iota(s.builder(), s.length), s.rows}, 0), s.length);
}

Value Minimum(const Scatter& s) {
  return OrderReversed(
      Maximum({OrderReversed(s.table), OrderReversed(s.updates), s.rows, s.length}));
}

// Sorts the updates by row. Each pass then doubles how many of its row's earlier updates each has
// taken in, until the last holds them all.
Value Multiplied(const Scatter& s) {
  const Value order = ArgSort(s.rows, 0, s.count(), false);
  const Value rows = Gather(s.rows, order, 0);
  Value products = Gather(s.updates, order, 0);
  for (int64_t reach = 1; reach < s.count(); reach *= 2) {
    const int64_t rest = s.count() - reach;
    const Value same_row =
        Reshape(Equal(Slice(rows, 0, 0, rest), Slice(rows, 0, reach, rest)), {rest, 1});
    const Value factors = Select(same_row, Slice(products, 0, 0, rest), ScalarLike(products, 1));
    products = Concat({Slice(products, 0, 0, reach), Slice(products, 0, reach, rest) * factors}, 0);
  }
  return s.table * Replace({Full(s.builder(), s.table.type(), 1), products, rows, s.length});
}

using Reduction = Value (*)(const Scatter&);

Reduction ReadScatterReduction(NodeReader& node) {
  const std::string name = node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "add") return Total;
  if (name == "mul") return Multiplied;
  if (name == "max") return Maximum;
  if (name == "min") return Minimum;
  return name == "mean" ? Average : Replace;
}

// `rows` gives the row-major position, in the first `row_axes` axes of `data`, of each update.
Value ScatterRows(Reduction reduction, Value data, int64_t row_axes, Value rows, Value updates) {
  Builder& builder = data.builder();
  if (updates.dtype() != data.dtype()) {
    return builder.Invalid("updates must be ", Name(data.dtype()), ", not ", Name(updates.dtype()));
  }
  if (reduction == Average && data.dtype() == DType::kBool) {
    return builder.Invalid("a mean takes numbers, not bools");
  }
  const Value table = AsMatrix(data, row_axes);
  if (!builder.ok()) return table;
  // The sum of bools is their maximum, and their product is their minimum.
  if (data.dtype() == DType::kBool && reduction == Total) reduction = Maximum;
  if (data.dtype() == DType::kBool && reduction == Multiplied) reduction = Minimum;
  const Scatter scatter{table, Reshape(updates, {rows.size(), table.shape()[1]}), Flattened(rows),
                        table.shape()[0]};
  return Reshape(reduction(scatter), data.shape());
}

Lowering ScatterElements(int64_t axis, Reduction reduction) {
  return [=](const NodeInputs& in) {
    const Value data = in[0];
    const Value indices = in[1];
    if (indices.rank() != data.rank() || indices.shape() != in[2].shape()) {
      return in.builder.Invalid("indices and updates must have one shape of rank ", data.rank());
    }
    const int position = NormalizeAxis(in.builder, axis, data.rank());
    for (int other = 0; other < data.rank(); ++other) {
      if (other != position && indices.shape()[other] > data.shape()[other]) {
        return in.builder.Invalid(indices.shape()[other], " indices do not fit axis ", other,
                                  ", of size ", data.shape()[other]);
      }
    }
    if (!in.builder.ok()) return data;
    return ScatterRows(reduction, data, data.rank(),
                       ElementPositions(indices, data.shape(), position), in[2]);
  };
}

Lowering ReadScatter(NodeReader& node) { return ScatterElements(node.Int("axis", 0), Replace); }

Lowering ReadScatterElements(NodeReader& node) {
  return ScatterElements(node.Int("axis", 0), ReadScatterReduction(node));
}

Lowering ReadScatterND(NodeReader& node) {
  return [reduction = ReadScatterReduction(node)](const NodeInputs& in) {
    const Dims& shape = in[0].shape();
    const Value rows = TuplePositions(in[1], shape);
    if (!in.builder.ok()) return rows;
    const int64_t row_axes = in[1].shape().back();
    Dims expected = rows.shape();
    expected.insert(expected.end(), shape.begin() + row_axes, shape.end());
    if (in[2].shape() != expected) {
      return in.builder.Invalid("updates must have shape ", ToString(expected), ", not ",
                                ToString(in[2].shape()));
    }
    return ScatterRows(reduction, in[0], row_axes, rows, in[2]);
  };
}

// Where the updates of each sample go along an axis of `size`, as [samples, 1, count].
Value WritePositions(Value starts, int64_t count, int64_t size, bool circular) {
  const Value first = Reshape(Cast(starts, DType::kInt64), {starts.size(), 1, 1});
  const Value steps = Iota(starts.builder(), count);
  if (!circular) return CheckedOffsets(first + steps, size);
  const auto period = static_cast<double>(size);
  return Rem(Rem(first, period) + period + steps, period);
}

Lowering ReadTensorScatter(NodeReader& node) {
  const int64_t axis = node.Int("axis", -2);
  const bool circular = node.Choice("mode", {"linear", "circular"}) == "circular";
  return [=](const NodeInputs& in) {
    const DimSpan shape = in[0].shape();
    const int position = NormalizeAxis(in.builder, axis, in[0].rank());
    if (position == 0) return in.builder.Invalid("the axis must not be that of the batch");
    Dims given = in[1].shape();
    const int64_t size = shape[position];
    const int64_t count = given.size() == shape.size() ? std::exchange(given[position], size) : 0;
    if (given != shape || count > size) {
      return in.builder.Invalid("an update of shape ", ToString(in[1].shape()),
                                " does not fit a cache of shape ", ToString(shape));
    }
    const Value starts = in.has(2) ? in[2] : Full(in.builder, {DType::kInt64, {shape[0]}}, 0);
    if (!IsInteger(starts.dtype()) || starts.shape() != Dims{shape[0]}) {
      return in.builder.Invalid("write_indices must be ", shape[0], " integers, not ",
                                ToString(starts.type()));
    }
    const Dims lines = {shape[0], Product(shape.subspan(1, position - 1)), 1};
    const Value rows =
        Reshape(Iota(in.builder, Product(lines)), lines) * static_cast<double>(size) +
        WritePositions(starts, count, size, circular);
    return ScatterRows(Replace, in[0], position + 1, rows, in[1]);
  };
}

}  // namespace

std::vector<Operator> ScatterOperators() {
  constexpr absl::string_view kLastWins = "With no reduction, the last update to a place wins.";
  return {
      {.name = "Scatter", .read = ReadScatter, .inputs = {3}},
      {.name = "ScatterElements", .read = ReadScatterElements, .inputs = {3}, .note = kLastWins},
      {.name = "ScatterND", .read = ReadScatterND, .inputs = {3}, .note = kLastWins},
      {.name = "TensorScatter", .read = ReadTensorScatter, .inputs = {2, 3}},
  };
}

}  // namespace gradwire
