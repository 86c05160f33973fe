#include "engine/program/ops.h"

#include <algorithm>
#include <numeric>

namespace gradwire {
namespace {

// These checks fail the builder, and return false if it has failed, for this or an earlier reason.

bool CheckDomain(Op op, Value x, Domain domain) {
  const bool is_bool = x.dtype() == DType::kBool;
  const char* expected = nullptr;
  if (domain == Domain::kFloats && !IsFloat(x.dtype())) expected = "floating-point numbers";
  if (domain == Domain::kNumbers && is_bool) expected = "numbers";
  if (domain == Domain::kIntegers && !IsInteger(x.dtype())) expected = "integers";
  if (domain == Domain::kBits && IsFloat(x.dtype())) expected = "bools or integers";
  if (expected != nullptr) {
    x.builder().Invalid(Name(op), " takes ", expected, ", not ", Name(x.dtype()));
  }
  return x.builder().ok();
}

bool CheckSameDType(Op op, ValueSpan operands) {
  const Value first = operands.front();
  for (const Value operand : operands) {
    if (operand.dtype() == first.dtype()) continue;
    first.builder().Invalid(Name(op), " takes operands of one dtype, not ", Name(first.dtype()),
                            " and ", Name(operand.dtype()));
  }
  return first.builder().ok();
}

Dims Broadcast(Builder& builder, DimSpan a, DimSpan b) {
  if (std::optional<Dims> shape = BroadcastShapes(a, b)) return *shape;
  const auto [in_a, in_b] =
      std::ranges::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(),
                            [](int64_t x, int64_t y) { return x == y || x == 1 || y == 1; });
  builder.Invalid("sizes ", *in_a, " and ", *in_b, " do not broadcast together");
  return {};
}

Value AsIndices(Value indices, const char* role) {
  if (IsInteger(indices.dtype())) return Cast(indices, DType::kInt64);
  return indices.builder().Invalid(role, " must be integers, not ", Name(indices.dtype()));
}

Dims Leading(const Dims& shape, int dropped) { return {shape.begin(), shape.end() - dropped}; }

// Takes a swap of the last two axes off `x`, and notes it in `transposed`.
Value AbsorbTranspose(Value x, bool& transposed) {
  Dims swap = AllAxes(x);
  std::swap(swap[x.rank() - 1], swap[x.rank() - 2]);
  if (x.op() != Op::kTranspose || x.instruction().attributes != swap) return x;
  transposed = !transposed;
  return x.operand(0);
}

// Softmax and its kin work on the last axis, so another one is swapped there and back.
Value AlongAxis(Op op, Value x, int64_t axis) {
  axis = NormalizeAxis(x.builder(), axis, x.rank());
  if (!CheckDomain(op, x, Domain::kFloats)) return Placeholder(x);
  Dims swap = AllAxes(x);
  std::swap(swap[axis], swap.back());
  const Value rows = Transpose(x, swap);
  return Transpose(x.builder().Emit(op, rows.type(), {rows}), swap);
}

// An Override whose rule is the program, in another builder, that ends in `tangent`.
Value WithRule(ValueSpan operands, Value tangent) {
  Builder& builder = operands[0].builder();
  const absl::StatusOr<ProgramPtr> rule = tangent.builder().Build({tangent});
  return rule.ok() ? builder.Override(operands, *rule) : builder.Fail(rule.status());
}

// Reductions have integer kernels for 64 bits alone.
DType ReductionDType(DType dtype) {
  return IsFloat(dtype) || dtype == DType::kUint64 ? dtype : DType::kInt64;
}

}  // namespace

Value Apply(Op op, ValueSpan operands) {
  const Value last = operands.back();
  const bool selects = op == Op::kSelect;
  if (selects && operands[0].dtype() != DType::kBool) {
    last.builder().Invalid("Select takes bools, not ", Name(operands[0].dtype()));
  }
  CheckSameDType(op, operands.subspan(selects ? 1 : 0));
  CheckDomain(op, last, SignatureOf(op).domain);
  TensorType type{IsComparison(op) ? DType::kBool : last.dtype(), {}};
  for (const Value operand : operands) {
    type.shape = Broadcast(last.builder(), type.shape, operand.shape());
  }
  return last.builder().Emit(op, std::move(type), operands);
}

Value Cast(Value x, DType dtype) { return x.builder().Emit(Op::kCast, {dtype, x.shape()}, {x}); }

Value BitCast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (SizeOf(x.dtype()) != SizeOf(dtype)) {
    return x.builder().Invalid(Name(x.dtype()), " and ", Name(dtype), " differ in size");
  }
  // Not every byte is a bool.
  if (dtype == DType::kBool || x.dtype() == DType::kBool) return Cast(x, dtype);
  return x.builder().Emit(Op::kBitCast, {dtype, x.shape()}, {x});
}

Value WithDerivativeOf(Value value, Value model) {
  Builder rule;
  rule.Input(model.type());
  return WithRule({value, model}, rule.Input(model.type()));
}

Value WithSlope(Value y, Value x, Value slope) {
  Builder rule;
  rule.Input(x.type());
  const Value given_slope = rule.Input(slope.type());
  const Value tangent = rule.Input(x.type());
  rule.Input(slope.type());
  return WithRule({y, x, slope}, ZeroMul(given_slope, tangent));
}

Value ShareOfMax(Value a, Value b) {
  const Value tied = Select(Equal(a, b), ScalarLike(a, 0.5), ScalarLike(a, 1));
  return Select(Less(a, b), ScalarLike(a, 0), tied);
}

int NormalizeAxis(Builder& builder, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  builder.Invalid("axis ", axis, " is out of range for a tensor of rank ", rank);
  return 0;
}

Value Full(Builder& builder, const TensorType& type, double value) {
  return BroadcastTo(builder.Scalar(type.dtype, value), type.shape);
}

Value Iota(Builder& builder, int64_t count) {
  constexpr int64_t kMaxStored = 4096;
  if (count > kMaxStored) {  // As a sum of two short ones, so that it takes memory only in a run.
    const Value starts = Iota(builder, CeilDiv(count, kMaxStored)) * kMaxStored;
    const Value all = Reshape(starts, {starts.size(), 1}) + Iota(builder, kMaxStored);
    return Slice(Reshape(all, {all.size()}), 0, 0, count);
  }
  absl::StatusOr<Tensor> numbers = Tensor::Allocate({DType::kInt64, {count}});
  if (!numbers.ok()) return builder.Fail(numbers.status());
  const absl::Span<int64_t> values = numbers->mutable_values<int64_t>();
  std::ranges::iota(values, 0);
  return builder.Constant(*std::move(numbers));
}

Value Reshape(Value x, DimSpan shape) {
  if (CheckShape(shape).ok() && Product(shape) != x.size()) {
    return x.builder().Invalid("cannot reshape ", x.size(), " elements to ", ToString(shape));
  }
  return x.builder().Emit(Op::kReshape, {x.dtype(), {shape.begin(), shape.end()}}, {x});
}

Value BroadcastTo(Value x, DimSpan shape) {
  Dims target(shape.begin(), shape.end());
  if (BroadcastShapes(x.shape(), shape) != target) {
    return x.builder().Invalid("cannot broadcast ", ToString(x.shape()), " to ", ToString(shape));
  }
  return x.builder().Emit(Op::kBroadcast, {x.dtype(), std::move(target)}, {x});
}

Value Transpose(Value x, DimSpan permutation) {
  Dims axes;
  for (const int64_t axis : permutation) axes.push_back(axis < 0 ? axis + x.rank() : axis);
  if (!std::ranges::is_permutation(AllAxes(x), axes)) {
    return x.builder().Invalid(ToString(permutation), " is not an order of ", x.rank(), " axes");
  }
  TensorType type{x.dtype(), {}};
  for (const int64_t axis : axes) type.shape.push_back(x.shape()[axis]);
  return x.builder().Emit(Op::kTranspose, std::move(type), {x}, std::move(axes));
}

Value Slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = NormalizeAxis(x.builder(), axis, x.rank());
  if (!x.builder().ok()) return Placeholder(x);
  if (count <= 1) step = 1;
  const int64_t size = x.shape()[axis];
  const auto in_range = [&](__int128_t index) { return index >= 0 && index < size; };
  if (count > 0 &&
      (step == 0 || !in_range(start) || !in_range(start + __int128_t{count - 1} * step))) {
    return x.builder().Invalid(count, " elements from ", start, " in steps of ", step,
                               " do not fit an axis of size ", size);
  }
  TensorType type = x.type();
  type.shape[axis] = count;
  return x.builder().Emit(Op::kSlice, std::move(type), {x}, {axis, start, step});
}

Value Concat(ValueSpan parts, int64_t axis) {
  const Value first = parts.front();
  Builder& builder = first.builder();
  axis = NormalizeAxis(builder, axis, first.rank());
  if (!CheckSameDType(Op::kConcat, parts)) return Placeholder(first);
  TensorType type = first.type();
  type.shape[axis] = 0;
  Values filled;
  for (const Value part : parts) {
    if (part.rank() != first.rank()) {
      return builder.Invalid("cannot join tensors of rank ", first.rank(), " and ", part.rank());
    }
    for (int other = 0; other < first.rank(); ++other) {
      if (other == axis || part.shape()[other] == first.shape()[other]) continue;
      return builder.Invalid("cannot join tensors of sizes ", first.shape()[other], " and ",
                             part.shape()[other], " on axis ", other);
    }
    type.shape[axis] = std::min(type.shape[axis] + part.shape()[axis], kMaxElements + 1);
    if (part.size() > 0) filled.push_back(part);
  }
  return builder.Emit(Op::kConcat, std::move(type), filled.empty() ? parts : filled, {axis});
}

Value Gather(Value data, Value indices, int64_t axis) {
  axis = NormalizeAxis(data.builder(), axis, data.rank());
  indices = AsIndices(indices, "indices");
  if (!data.builder().ok()) return Placeholder(data);
  TensorType type = data.type();
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), indices.shape().begin(),
                    indices.shape().end());
  return data.builder().Emit(Op::kGather, std::move(type), {data, indices}, {axis, 0});
}

Value ScatterAdd(Value updates, Value indices, int64_t axis, int64_t length) {
  Builder& builder = updates.builder();
  indices = AsIndices(indices, "indices");
  if (!CheckDomain(Op::kScatterAdd, updates, Domain::kNumbers)) return Placeholder(updates);
  TensorType type = updates.type();
  if (axis < 0 || axis + indices.rank() > type.rank() ||
      DimSpan(type.shape).subspan(axis, indices.rank()) != indices.shape()) {
    return builder.Invalid("updates of shape ", ToString(type.shape),
                           " do not fit indices of shape ", ToString(indices.shape()), " at axis ",
                           axis);
  }
  if (length == 0 && indices.size() > 0)
    return builder.Invalid("an empty axis has no index in range");
  auto* const first = type.shape.begin() + axis;
  type.shape.insert(type.shape.erase(first, first + indices.rank()), length);
  return builder.Emit(Op::kScatterAdd, std::move(type), {updates, indices}, {axis, 0});
}

Value ScatterMax(Value updates, Value indices, int64_t length) {
  Builder& builder = updates.builder();
  indices = AsIndices(indices, "indices");
  if (!builder.ok()) return Placeholder(updates);
  if (indices.rank() == 0 ||
      DimSpan(updates.shape()).subspan(0, indices.rank()) != indices.shape()) {
    return builder.Invalid("updates of shape ", ToString(updates.shape()),
                           " do not fit indices of shape ", ToString(indices.shape()));
  }
  if (length == 0 && indices.size() > 0)
    return builder.Invalid("an empty axis has no index in range");
  const int axis = indices.rank() - 1;
  TensorType type = updates.type();
  type.shape[axis] = length;
  return builder.Emit(Op::kScatterMax, std::move(type), {updates, indices}, {axis});
}

Value Reduce(Op op, Value x, DimSpan axes) {
  Builder& builder = x.builder();
  std::vector<bool> reduced(x.rank() + 1);
  for (const int64_t axis : axes) reduced[NormalizeAxis(builder, axis, x.rank())] = true;
  if (x.size() == 0) {  // Simplifies to the reduction's identity in the dtype of x.
    TensorType type = x.type();
    for (int axis = 0; axis < x.rank(); ++axis)
      type.shape[axis] = reduced[axis] ? 1 : x.shape()[axis];
    return builder.Emit(op, std::move(type), {x});
  }
  // The primitive takes adjacent axes, so each run of them is reduced in turn.
  Value result = Cast(x, ReductionDType(x.dtype()));
  for (int first = 0; first < x.rank() && builder.ok(); ++first) {
    TensorType type = result.type();
    int end = first;
    while (reduced[end]) type.shape[end++] = 1;
    result = builder.Emit(op, std::move(type), {result}, {first, end - first});
    first = end;
  }
  return Cast(result, x.dtype());
}

Value Mean(Value x, DimSpan axes) {
  if (!CheckDomain(Op::kReduceSum, x, Domain::kNumbers)) return Placeholder(x);
  // A count may well be too large for the dtype.
  const DType wide = Widened(ReductionDType(x.dtype()));
  const Value sum = Sum(Cast(x, wide), axes);
  const int64_t count = x.size() / std::max<int64_t>(sum.size(), 1);
  return Cast(sum / static_cast<double>(count), x.dtype());
}

Value ArgMax(Value x, int64_t axis) {
  axis = NormalizeAxis(x.builder(), axis, x.rank());
  if (!x.builder().ok()) return Placeholder(x);
  if (x.shape()[axis] == 0) return x.builder().Invalid("an empty axis has no extreme element");
  TensorType type{DType::kInt64, x.shape()};
  type.shape[axis] = 1;
  return x.builder().Emit(Op::kArgMax, std::move(type), {Cast(x, ReductionDType(x.dtype()))},
                          {axis, 1});
}

Value ArgSort(Value x, int64_t axis, int64_t count, bool descending) {
  axis = NormalizeAxis(x.builder(), axis, x.rank());
  if (!x.builder().ok()) return Placeholder(x);
  if (count < 0 || count > x.shape()[axis]) {
    return x.builder().Invalid("cannot take ", count, " elements of an axis of size ",
                               x.shape()[axis]);
  }
  TensorType type{DType::kInt64, x.shape()};
  type.shape[axis] = count;
  return x.builder().Emit(Op::kArgSort, std::move(type), {x}, {axis, descending});
}

Dims AllAxes(Value x) {
  Dims axes(x.rank());
  std::ranges::iota(axes, 0);
  return axes;
}

Value SumTo(Value x, DimSpan shape) {
  const int added = x.rank() - static_cast<int>(shape.size());
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return Reshape(Sum(x, axes), shape);
}

Value MatMul(Value a, Value b, bool transpose_a, bool transpose_b) {
  Builder& builder = a.builder();
  if (a.rank() < 2 || b.rank() < 2) {
    return builder.Invalid("MatMul takes matrices, not ranks ", a.rank(), " and ", b.rank());
  }
  CheckSameDType(Op::kMatMul, {a, b});
  CheckDomain(Op::kMatMul, a, Domain::kFloats);
  a = AbsorbTranspose(a, transpose_a);
  b = AbsorbTranspose(b, transpose_b);
  const auto size = [](Value x, bool last) { return x.shape()[x.rank() - (last ? 1 : 2)]; };
  if (size(a, !transpose_a) != size(b, transpose_b)) {
    return builder.Invalid("cannot multiply a matrix of ", size(a, !transpose_a),
                           " columns by one of ", size(b, transpose_b), " rows");
  }
  const Dims batch = Broadcast(builder, Leading(a.shape(), 2), Leading(b.shape(), 2));
  const auto batched = [&](int64_t rows, int64_t columns) {
    Dims shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  TensorType type{a.dtype(), batched(size(a, transpose_a), size(b, !transpose_b))};
  const auto with_batch = [&](Value x) {
    const Dims matrix = {size(x, false), size(x, true)};
    return x.size() == Product(matrix) && Product(batch) != 1
               ? Reshape(x, matrix)
               : BroadcastTo(x, batched(matrix[0], matrix[1]));
  };
  a = with_batch(a);
  b = Product(batch) == 1 ? Reshape(b, {size(b, false), size(b, true)}) : with_batch(b);
  if (!builder.ok()) return Placeholder(a);
  // Many vectors and one matrix make a single product, once the vectors are its rows.
  if (a.rank() < b.rank() && size(b, !transpose_b) == 1) {
    return Reshape(MatMul(b, a, !transpose_b, !transpose_a), type.shape);
  }
  if (transpose_a && b.rank() < a.rank() && (size(a, false) == 1 || size(a, true) == 1)) {
    a = Reshape(a, batched(size(a, true), size(a, false)));
    transpose_a = false;
  }
  return builder.Emit(Op::kMatMul, std::move(type), {a, b}, {transpose_a, transpose_b});
}

Value Softmax(Value x, int64_t axis) { return AlongAxis(Op::kSoftmax, x, axis); }
Value LogSoftmax(Value x, int64_t axis) { return AlongAxis(Op::kLogSoftmax, x, axis); }

Value CrossEntropy(Value logits, Value labels) {
  Builder& builder = logits.builder();
  labels = AsIndices(labels, "class labels");
  if (!CheckDomain(Op::kCrossEntropy, logits, Domain::kFloats)) return Placeholder(logits);
  if (logits.rank() == 0 || logits.shape().back() == 0 ||
      Leading(logits.shape(), 1) != labels.shape()) {
    return builder.Invalid("logits of shape ", ToString(logits.shape()),
                           " take one label for each row of classes, not labels of shape ",
                           ToString(labels.shape()));
  }
  return builder.Emit(Op::kCrossEntropy, {logits.dtype(), labels.shape()}, {logits, labels});
}

}  // namespace gradwire
