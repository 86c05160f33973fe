// Operators on sequences and optionals.
#include "engine/onnx/operators/sequences.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

// A sequence, as runs of elements that are the rows of one value. No run is empty.
using Runs = Values;

int64_t LengthOf(const Runs& runs) {
  int64_t length = 0;
  for (const Value run : runs) length += run.shape()[0];
  return length;
}

// `shape` with `count` of its axes, from `first`, replaced by `sizes`.
Dims Spliced(Dims shape, int first, int count, DimSpan sizes) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + first + count), sizes.begin(),
               sizes.end());
  return shape;
}

Value AsRun(Value element) { return Reshape(element, Spliced(element.shape(), 0, 0, {1})); }

Value MoveAxis(Value x, int from, int to) {
  return x.builder().ok() ? Transpose(x, Spliced(Spliced(AllAxes(x), from, 1, {}), to, 0, {from}))
                          : x;
}

class Layout {
 public:
  explicit Layout(NodeReader& node)
      : kinds_(node.Required<Dims>("kinds")),
        split_axis_(node.Int("split_axis", 0)),
        keepdims_(node.Flag("keepdims", true)) {}

  // Empty if it fails the builder.
  Runs operator()(const NodeInputs& in) const {
    Runs runs;
    for (size_t i = 0; i < kinds_.size(); ++i) {
      const Value part = in[kFirstPart + i];
      const Dims& shape = part.shape();
      switch (static_cast<PartKind>(kinds_[i])) {
        case PartKind::kElement:
          runs.push_back(AsRun(part));
          break;
        case PartKind::kRows:
          runs.push_back(part);
          break;
        case PartKind::kTrips:
          if (part.rank() < 2) break;  // No trips, and no type known for one.
          runs.push_back(Reshape(part, Spliced(shape, 0, 2, {shape[0] * shape[1]})));
          break;
        case PartKind::kPieces:
          runs = Pieces(in, part);
      }
    }
    if (!in.builder.ok()) return {};
    std::erase_if(runs, [](Value run) { return run.shape()[0] == 0; });
    return runs;
  }

  // One piece alone is a slice, which costs less than a row of them all.
  Value FindPiece(const NodeInputs& in, int64_t index) const {
    if (kinds_ != Dims{static_cast<int64_t>(PartKind::kPieces)} || !in.has(1) ||
        in.known[1].rank() > 0) {
      return {};
    }
    const Value x = in[kFirstPart];
    const int axis = NormalizeAxis(in.builder, split_axis_, x.rank());
    const int64_t size = KnownList(in, 1)[0];
    return Slice(x, axis, index * size, std::min(size, x.shape()[axis] - index * size));
  }

 private:
  Runs Pieces(const NodeInputs& in, Value x) const {
    const int axis = NormalizeAxis(in.builder, split_axis_, x.rank());
    const Dims sizes = in.has(1) ? KnownList(in, 1) : Dims{1};
    if (!in.builder.ok()) return {};
    if (!in.has(1) && !keepdims_) return {MoveAxis(x, axis, 0)};
    const int64_t total = x.shape()[axis];
    Runs runs;
    int64_t start = 0;
    if (in.has(1) && in.known[1].rank() > 0) {
      for (const int64_t size : sizes) {
        if (size < 0 || size > total - start) break;
        runs.push_back(AsRun(Slice(x, axis, std::exchange(start, start + size), size)));
      }
      if (runs.size() == sizes.size() && start == total) return runs;
    } else if (sizes[0] > 0) {
      const int64_t count = total / sizes[0];
      start = count * sizes[0];
      if (count > 0) {
        const Dims shape = Spliced(x.shape(), axis, 1, {count, sizes[0]});
        runs.push_back(MoveAxis(Reshape(Slice(x, axis, 0, start), shape), axis, 0));
      }
      if (start < total) runs.push_back(AsRun(Slice(x, axis, start, total - start)));
      return runs;
    }
    in.builder.Invalid("cannot split an axis of size ", total, " by ", ToString(sizes));
    return {};
  }

  Dims kinds_;
  int64_t split_axis_;
  bool keepdims_;
};

// The node's position as an index below `places`, in a sequence of `length` elements.
int64_t IndexOf(const NodeInputs& in, int64_t length, int64_t places) {
  const Dims given = in.has(0) ? KnownList(in, 0) : Dims{-1};
  const int64_t index = given.size() != 1 ? -1 : given[0] + (given[0] < 0 ? length : 0);
  if (index >= 0 && index < places) return index;
  in.builder.Invalid("position ", ToString(given), " is out of range for ", length, " elements");
  return 0;
}

Value Stacked(Builder& builder, const Runs& runs, DType dtype = DType::kFloat32) {
  if (runs.empty()) return Full(builder, {dtype, {0}}, 0);
  for (const Value run : runs) {
    if (RowType(run.type()) == RowType(runs[0].type())) continue;
    return builder.Fail(absl::UnimplementedError(
        absl::StrCat("for this use, a sequence must have elements of one type, not ",
                     ToString(RowType(runs[0].type())), " and ", ToString(RowType(run.type())))));
  }
  return Concat(runs, 0);
}

Lowering ReadAt(NodeReader& node) {
  return [layout = Layout(node)](const NodeInputs& in) {
    const Runs runs = layout(in);
    const int64_t length = LengthOf(runs);
    int64_t index = IndexOf(in, length, length);
    if (!in.builder.ok()) return in[0];
    if (const Value piece = layout.FindPiece(in, index)) return piece;
    auto run = runs.begin();
    for (; index >= run->shape()[0]; ++run) index -= run->shape()[0];
    return Reshape(Slice(*run, 0, index, 1), RowType(run->type()).shape);
  };
}

Lowering ReadLength(NodeReader& node) {
  return [layout = Layout(node)](const NodeInputs& in) {
    return in.builder.Scalar(DType::kInt64, static_cast<double>(LengthOf(layout(in))));
  };
}

Lowering ReadSequenceConcat(NodeReader& node) {
  const auto stated_axis = node.Required<int64_t>("axis");
  const bool new_axis = node.Flag("new_axis", false);
  return [=, layout = Layout(node)](const NodeInputs& in) {
    Runs runs = layout(in);
    if (runs.empty()) return in.builder.Invalid("the sequence is empty");
    for (Value& run : runs) {
      const int axis = NormalizeAxis(in.builder, stated_axis, run.rank() - (new_axis ? 0 : 1));
      run = MoveAxis(run, 0, axis);
      if (!in.builder.ok()) return run;
      const Dims& shape = run.shape();
      if (!new_axis) run = Reshape(run, Spliced(shape, axis, 2, {shape[axis] * shape[axis + 1]}));
    }
    return Concat(runs, stated_axis);
  };
}

Lowering ReadStack(NodeReader& node) {
  const DType dtype = DTypeOfAttribute(node, node.Required<int64_t>("dtype"));
  return [=, layout = Layout(node)](const NodeInputs& in) {
    return Stacked(in.builder, layout(in), dtype);
  };
}

Lowering ReadInsert(NodeReader& node) {
  return [layout = Layout(node)](const NodeInputs& in) {
    const Value all = Stacked(in.builder, layout(in));
    if (!in.builder.ok()) return all;
    const int64_t last = all.shape()[0] - 1;
    const int64_t index = IndexOf(in, last, last + 1);
    return Concat(
        {Slice(all, 0, 0, index), Slice(all, 0, last, 1), Slice(all, 0, index, last - index)}, 0);
  };
}

Lowering ReadErase(NodeReader& node) {
  return [layout = Layout(node)](const NodeInputs& in) {
    const Value all = Stacked(in.builder, layout(in));
    if (!in.builder.ok()) return all;
    const int64_t length = all.shape()[0];
    const int64_t index = IndexOf(in, length, length);
    if (!in.builder.ok()) return all;
    return Concat({Slice(all, 0, 0, index), Slice(all, 0, index + 1, length - index - 1)}, 0);
  };
}

// No call can bring an empty optional, so each is just its tensor.
Value Itself(const NodeInputs& in) { return in[0]; }
Value HasElement(const NodeInputs& in) {
  return in.builder.Scalar(DType::kBool, in.has(0) ? 1 : 0);
}

}  // namespace

const Operator& OperatorFor(SequenceReader reader) {
  const auto make = [](absl::string_view name, Lowering (*read)(NodeReader&)) {
    // Not variadic, or no input could be left out.
    return Operator{
        .name = name, .read = read, .inputs = {0, Arity::kVariadic - 1}, .known_inputs = {0, 1}};
  };
  static const std::array<Operator, 6> operators = {make("PartsAt", ReadAt),
                                                    make("PartsLength", ReadLength),
                                                    make("PartsConcat", ReadSequenceConcat),
                                                    make("PartsStack", ReadStack),
                                                    make("PartsInsert", ReadInsert),
                                                    make("PartsErase", ReadErase)};
  return operators[static_cast<size_t>(reader)];
}

std::vector<Operator> SequenceOperators() {
  return {
      {.name = "ConcatFromSequence"},
      {.name = "Optional", .read = Plain<Itself>, .note = "Of a tensor, and not empty."},
      {.name = "OptionalGetElement", .read = Plain<Itself>},
      {.name = "OptionalHasElement", .read = Plain<HasElement>, .inputs = {0, 1}},
      {.name = "SequenceAt", .inputs = {2}},
      {.name = "SequenceConstruct", .inputs = {1, Arity::kVariadic}},
      {.name = "SequenceEmpty", .inputs = {0}},
      {.name = "SequenceErase", .inputs = {1, 2}},
      {.name = "SequenceInsert", .inputs = {2, 3}},
      {.name = "SequenceLength"},
      {.name = "SplitToSequence", .inputs = {1, 2}},
  };
}

}  // namespace gradwire
