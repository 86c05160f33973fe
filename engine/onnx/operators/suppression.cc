// NonMaxSuppression, as a Loop. Each trip takes the best box left of every image and class, and
// strikes out those that it overlaps.
#include <limits>
#include <memory>
#include <string>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/parts.h"

namespace gradwire {
namespace {

enum SuppressionInput : uint8_t { kBoxes, kScores, kMostBoxes, kOverlapLimit, kScoreLimit };

// Exporters write an empty tensor for an input that they leave out.
Value NumberOr(const NodeInputs& in, SuppressionInput position, DType dtype, double fallback) {
  if (!in.has(position) || in[position].size() == 0) return in.builder.Scalar(dtype, fallback);
  return Cast(Reshape(in[position], {}), dtype);
}

Value AnyLeft(Value scores) {
  return Less(-kInfinity, Reshape(Reduce(Op::kReduceMax, scores, AllAxes(scores)), {}));
}

// (the node's inputs) -> the most trips, whether to start, the scores with -infinity for a box that
// is out, the low and the high corners [images, boxes, 2], the limit on overlap
Lowering ReadSuppressionStart(NodeReader& node) {
  return [centered = node.Flag("center_point_box", false)](const NodeInputs& in) -> Lowered {
    const Value boxes = StopGradient(Widened(in[kBoxes]));
    const Value scores = StopGradient(Widened(in[kScores]));
    if (scores.rank() != 3 || boxes.shape() != Dims{scores.shape()[0], scores.shape()[2], 4}) {
      return in.builder.Invalid("boxes must be [N, boxes, 4] and scores [N, classes, boxes]");
    }
    const Value first = Slice(boxes, 2, 0, 2);
    const Value second = Slice(boxes, 2, 2, 2);
    const double lowest = scores.dtype() == DType::kFloat64 ? std::numeric_limits<double>::lowest()
                                                            : std::numeric_limits<float>::lowest();
    const Value finite = Max(scores, lowest);
    const Value limit = NumberOr(in, kScoreLimit, scores.dtype(), -kInfinity);
    const Value left = Select(Less(limit, finite), finite, ScalarLike(scores, -kInfinity));
    return Values{NumberOr(in, kMostBoxes, DType::kInt64, 0),
                  AnyLeft(left),
                  left,
                  centered ? first - second / 2 : Min(first, second),
                  centered ? first + second / 2 : Max(first, second),
                  NumberOr(in, kOverlapLimit, boxes.dtype(), 0)};
  };
}

// (scores, low corners, high corners, the limit on overlap) -> whether to go on, the scores, the
// box taken for each image and class or -1
Values Trip(const NodeInputs& in) {
  Builder& builder = in.builder;
  const Value scores = in[0];
  const int64_t images = scores.shape()[0];
  const int64_t boxes = scores.shape()[2];
  const Value none = Full(builder, {DType::kInt64, {images, scores.shape()[1], 1}}, -1);
  if (scores.size() == 0) return {AnyLeft(scores), scores, none};

  const Value best = ArgMax(scores, 2);
  const Value row = Ramp(builder, DType::kInt64, images, 3) * static_cast<double>(boxes) + best;
  const auto of_best = [&](Value x) { return Gather(Reshape(x, {x.size()}), row, 0); };
  Value area = ScalarLike(in[1], 1);
  Value shared = area;
  for (const int axis : {0, 1}) {
    const Value low = Reshape(Slice(in[1], 2, axis, 1), {images, 1, boxes});
    const Value high = Reshape(Slice(in[2], 2, axis, 1), {images, 1, boxes});
    area = area * (high - low);
    shared = shared * Max(Min(high, of_best(high)) - Max(low, of_best(low)), 0);
  }
  const Value overlaps =
      And(Less(0, shared), Less(in[3], shared / (area + of_best(area) - shared)));
  const Value out = Or(overlaps, Equal(Iota(builder, boxes), best));
  const Value left = Select(out, ScalarLike(scores, -kInfinity), scores);
  const Value found = Less(-kInfinity, Reduce(Op::kReduceMax, scores, {2}));
  return {AnyLeft(left), left, Select(found, best, none)};
}

// (the boxes taken [trips, images, classes, 1]) -> rows of image, class and box in the order of the
// result, whether each is real
Values Candidates(const NodeInputs& in) {
  const Value box = Transpose(in[0], {1, 2, 0, 3});
  const auto index = [&](int axis) { return BroadcastTo(IndexAlong(box, axis), box.shape()); };
  return {Reshape(Concat({index(0), index(1), box}, 3), {box.size(), 3}),
          Reshape(LessEqual(0, box), {box.size()})};
}

const Operator kSuppressionStart = {.name = "SuppressionStart",
                                    .read = ReadSuppressionStart,
                                    .inputs = {2, 5},
                                    .outputs = {6},
                                    .takes = Takes::kFloats,
                                    .fixed_inputs = {kOverlapLimit, kScoreLimit}};
const Operator kTrip = {
    .name = "SuppressionTrip", .read = Plain<Trip>, .inputs = {4}, .outputs = {3}};
const Operator kCandidates = {.name = "SuppressionRows", .read = Plain<Candidates>, .outputs = {2}};

absl::Status Expand(const OnnxNode& node, UniqueNames& names, std::vector<OnnxNode>& nodes) {
  Expansion expansion(node, names, nodes);
  const Strings start = expansion.Fresh(6);
  expansion.Add(kSuppressionStart, node.inputs, start, node.attributes);

  const Strings before = expansion.Fresh(3);  // The trip's number, the condition and the scores.
  const Strings after = expansion.Fresh(3);
  const auto body = std::make_shared<OnnxGraph>();
  for (const std::string& name : before) body->inputs.push_back({name});
  for (const std::string& name : after) body->outputs.push_back({name});
  Expansion(node, names, body->nodes)
      .Add(kTrip, {before[2], start[3], start[4], start[5]}, after, {});
  const Strings ends = expansion.Fresh(2);
  expansion.Add(OperatorFor(Structure::kLoop), {start[0], start[1], start[2]}, ends,
                {{"body", body}});

  const Strings candidates = expansion.Fresh(2);
  expansion.Add(kCandidates, {ends[1]}, candidates, {});
  expansion.Add(*FindOperator("", "Compress"), candidates, node.outputs, {{"axis", int64_t{0}}});
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> SuppressionOperators() {
  return {{.name = "NonMaxSuppression", .inputs = {2, 5}, .expand = Expand}};
}

}  // namespace gradwire
