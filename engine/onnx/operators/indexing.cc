// Operators that take parts of a tensor, or join them.
#include "engine/onnx/operators/indexing.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

Lowering ReadConcat(NodeReader& node) {
  const auto axis = node.Required<int64_t>("axis");
  return [=](const NodeInputs& in) { return Concat(in.values, axis); };
}

Lowering ReadGather(NodeReader& node) {
  const int64_t axis = node.Int("axis", 0);
  return [=](const NodeInputs& in) { return Gather(in[0], in[1], axis); };
}

Lowering ReadGatherElements(NodeReader& node) {
  const int64_t axis = node.Int("axis", 0);
  return [=](const NodeInputs& in) {
    if (!IsInteger(in[1].dtype()) || in[1].rank() != in[0].rank()) {
      return in.builder.Invalid("indices must be integers of rank ", in[0].rank(), ", not ",
                                Name(in[1].dtype()), " of rank ", in[1].rank());
    }
    const int position = NormalizeAxis(in.builder, axis, in[0].rank());
    return in.builder.ok() ? GatherElements(in[0], in[1], position) : in[0];
  };
}

Lowering ReadGatherND(NodeReader& node) {
  return [batch = node.Int("batch_dims", 0)](const NodeInputs& in) {
    const DimSpan shape = in[0].shape();
    if (batch < 0 || batch >= std::min(in[0].rank(), in[1].rank()) ||
        shape.first(batch) != DimSpan(in[1].shape()).first(batch)) {
      return in.builder.Invalid("the data and the indices do not start with ", batch, " like axes");
    }
    if (batch == 0 && in[1].shape().back() == 1) return Gather(in[0], Squeeze(in[1], {-1}), 0);
    const Value within = TuplePositions(in[1], shape.subspan(batch));
    if (!in.builder.ok()) return within;
    const int64_t indexed = batch + in[1].shape().back();
    Dims samples(shape.begin(), shape.begin() + batch);
    samples.resize(within.rank(), 1);
    const Value starts = Reshape(Iota(in.builder, Product(samples)), samples) *
                         static_cast<double>(Product(shape.first(indexed).subspan(batch)));
    Dims table(shape.begin() + indexed, shape.end());
    table.insert(table.begin(), Product(shape.first(indexed)));
    return Gather(Reshape(in[0], table), starts + within, 0);
  };
}

Lowering ReadTrilu(NodeReader& node) {
  const bool upper = node.Flag("upper", true);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    if (x.rank() < 2) return in.builder.Invalid("the rank must be 2 or more, not ", x.rank());
    const Value k = in.has(1) ? Reshape(in[1], {}) : in.builder.Scalar(DType::kInt64, 0);
    const Value diagonal = DiagonalIndex(x);
    return Select(upper ? LessEqual(k, diagonal) : LessEqual(diagonal, k), x, ScalarLike(x, 0));
  };
}

// Positions may count from the end, and are clamped to the axis.
Value SliceRange(Value x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) return x.builder().Invalid("a step must not be 0");
  const int64_t size = x.shape()[NormalizeAxis(x.builder(), axis, x.rank())];
  if (size == 0) return x;
  const auto clamp = [&](int64_t position, int64_t low) {
    return std::clamp(position < 0 ? position + size : position, low, step > 0 ? size : size - 1);
  };
  start = clamp(start, 0);
  end = clamp(end, step > 0 ? 0 : -1);
  step = std::clamp(step, -size, size);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return Slice(x, axis, start, CeilDiv(distance, std::abs(step)), step);
}

Value SliceRanges(Value x, DimSpan starts, DimSpan ends, Dims axes, Dims steps) {
  Builder& builder = x.builder();
  const size_t count = starts.size();
  if (steps.empty()) steps.assign(count, 1);
  if (axes.empty()) {
    axes.resize(count);
    std::ranges::iota(axes, 0);
  }
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    return builder.Invalid("starts, ends, axes and steps must be equally long, not ", count, ", ",
                           ends.size(), ", ", axes.size(), " and ", steps.size());
  }
  AxisMask(builder, axes, x.rank());
  for (size_t i = 0; i < count && builder.ok(); ++i) {
    x = SliceRange(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Lowering ReadSlice(NodeReader& node) {
  const ListOperand starts = node.RequiredList("starts", 1, 10);
  const ListOperand ends = node.RequiredList("ends", 2, 10);
  const ListOperand axes = node.List("axes", 3, 10);
  const ListOperand steps = {.position = 4};
  if (node.opset() < 10 && node.has_input(4)) node.Invalid("'steps' needs opset 10");
  return [=](const NodeInputs& in) {
    return SliceRanges(in[0], starts(in), ends(in), axes(in), steps(in));
  };
}

// Equal sizes, but for a smaller last one if `ragged`.
Dims EvenSizes(int64_t total, int64_t count, bool ragged) {
  Dims sizes(count, CeilDiv(total, count));
  if (ragged) sizes.back() = std::max<int64_t>(total - sizes.front() * (count - 1), 0);
  return sizes;
}

Values SplitInto(Value x, int axis, DimSpan sizes) {
  const int64_t total = x.shape()[axis];
  Values parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > total - start) break;
    parts.push_back(Slice(x, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != total) {
    x.builder().Invalid("cannot split an axis of size ", total, " into ", ToString(sizes));
  }
  return parts;
}

Lowering ReadSplit(NodeReader& node) {
  const int64_t axis = node.Int("axis", 0);
  const ListOperand listed = node.List("split", 1, 13);
  const int64_t count = node.output_count();
  const bool ragged = node.opset() >= 18 && !node.has_input(1);
  if (const int64_t stated = ragged ? node.Required<int64_t>("num_outputs") : count;
      stated != count) {
    node.Invalid("attribute 'num_outputs' is ", stated, ", but the node has ", count, " outputs");
  }
  return [=](const NodeInputs& in) -> Lowered {
    const int position = NormalizeAxis(in.builder, axis, in[0].rank());
    Dims sizes = listed(in);
    if (!in.builder.ok()) return in[0];
    if (sizes.empty()) sizes = EvenSizes(in[0].shape()[position], count, ragged);
    if (std::ssize(sizes) != count) {
      return in.builder.Invalid("there are ", sizes.size(), " sizes for ", count, " outputs");
    }
    return SplitInto(in[0], position, sizes);
  };
}

}  // namespace

// The primitive does this for the last axis, when data and indices share all the others.
Value GatherElements(Value data, Value indices, int axis) {
  if (!data.builder().ok()) return data;
  Dims swap = AllAxes(data);
  std::swap(swap[axis], swap.back());
  for (const int64_t other : DimSpan(swap).first(data.rank() - 1)) {
    data = Slice(data, other, 0, indices.shape()[other]);
    if (!data.builder().ok()) return data;
  }
  // A few elements of a large table are a plain gather, whose cotangent stays sparse in a loop.
  if (indices.size() > 0 && indices.size() < data.size() / 64) {
    return Gather(Flattened(data), ElementPositions(indices, data.shape(), axis), 0);
  }
  const int last = data.rank() - 1;
  const Value rows = Transpose(Cast(indices, DType::kInt64), swap);
  return Transpose(data.builder().Emit(Op::kGather, {data.dtype(), rows.shape()},
                                       {Transpose(data, swap), rows}, {last, last}),
                   swap);
}

Value ElementPositions(Value indices, DimSpan sizes, int axis) {
  const Dims strides = StridesOf(sizes);
  Value others = indices.builder().Scalar(DType::kInt64, 0);
  for (int other = 0; other < std::ssize(sizes); ++other) {
    if (other != axis)
      others = others + IndexAlong(indices, other) * static_cast<double>(strides[other]);
  }
  return others + CheckedPositions(indices, sizes[axis]) * static_cast<double>(strides[axis]);
}

Value TuplePositions(Value indices, DimSpan sizes) {
  Builder& builder = indices.builder();
  if (!IsInteger(indices.dtype()) || indices.rank() == 0 ||
      indices.shape().back() > std::ssize(sizes)) {
    return builder.Invalid("the last axis of the indices must hold at most ", sizes.size(),
                           " integers");
  }
  Value positions =
      Full(builder, {DType::kInt64, {indices.shape().begin(), indices.shape().end() - 1}}, 0);
  for (int64_t axis = 0; axis < indices.shape().back(); ++axis) {
    const Value index = Reshape(Slice(indices, -1, axis, 1), positions.shape());
    positions = positions * static_cast<double>(sizes[axis]) + CheckedPositions(index, sizes[axis]);
  }
  return positions;
}

std::vector<Operator> IndexingOperators() {
  return {
      {.name = "Concat", .read = ReadConcat, .inputs = {1, Arity::kVariadic}},
      {.name = "Gather", .read = ReadGather, .inputs = {2}, .weight_inputs = {0}},
      {.name = "GatherElements", .read = ReadGatherElements, .inputs = {2}},
      {.name = "GatherND", .read = ReadGatherND, .inputs = {2}},
      {.name = "Slice", .read = ReadSlice, .inputs = {1, 5}, .known_inputs = {1, 2, 3, 4}},
      {.name = "Split",
       .read = ReadSplit,
       .inputs = {1, 2},
       .outputs = {1, Arity::kVariadic},
       .known_inputs = {1}},
      {.name = "Trilu", .read = ReadTrilu, .inputs = {1, 2}},
  };
}

}  // namespace gradwire
