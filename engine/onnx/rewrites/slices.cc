#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

// Both operators have Slice's inputs, with something of their own in place of starts and ends.
constexpr int kAxes = 3;
constexpr int kSteps = 4;

struct Cut {
  int position;  // In the lists.
  int axis;
  int64_t size;  // Of the axis.
  int64_t step;
};

// None if the builder fails.
std::vector<Cut> CutsOf(const NodeInputs& in) {
  const int64_t count = in[1].size();
  if (!IsInteger(in[1].dtype()) || !IsInteger(in[2].dtype()) || in[1].rank() > 1 ||
      in[2].rank() > 1 || count > in[0].rank()) {
    in.builder.Invalid("starts and ends must be lists of at most ", in[0].rank(), " integers");
    return {};
  }
  Dims axes = ListOperand{.position = kAxes}(in);
  Dims steps = ListOperand{.position = kSteps}(in);
  if (axes.empty()) {
    axes = AllAxes(in[0]);
    axes.resize(count);
  }
  if (steps.empty()) steps.assign(count, 1);
  if (in[2].size() != count || std::ssize(axes) != count || std::ssize(steps) != count) {
    in.builder.Invalid("starts, ends, axes and steps must be equally long");
  }
  if (std::ranges::contains(steps, 0)) in.builder.Invalid("a step must not be 0");
  AxisMask(in.builder, axes, in[0].rank());
  std::vector<Cut> cuts;
  for (int i = 0; i < count && in.builder.ok(); ++i) {
    const int axis = NormalizeAxis(in.builder, axes[i], in[0].rank());
    const int64_t size = in[0].shape()[axis];
    cuts.push_back({i, axis, size, std::clamp(steps[i], -size - 1, size + 1)});
  }
  return cuts;
}

Value ElementOf(Value list, const Cut& cut) {
  return Slice(Reshape(Cast(list, DType::kInt64), {list.size()}), 0, cut.position, 1);
}

// (data, starts, ends, axes, steps) -> the first position, and the count, on each axis
Values LowerBounds(const NodeInputs& in) {
  Values firsts;
  Values counts;
  for (const Cut& cut : CutsOf(in)) {
    const auto size = static_cast<double>(cut.size);
    const auto stride = static_cast<double>(std::abs(cut.step));
    const bool forward = cut.step > 0;
    const auto clamp = [&](Value list, double low) {
      const Value position = Min(ElementOf(list, cut), size);
      const Value from_start = Select(Less(position, 0.0), position + size, position);
      return Min(Max(from_start, low), forward ? size : size - 1);
    };
    const Value start = clamp(in[1], 0);
    const Value end = clamp(in[2], forward ? 0 : -1);
    firsts.push_back(start);
    counts.push_back((Max(forward ? end - start : start - end, 0.0) + (stride - 1)) / stride);
  }
  if (firsts.empty()) return {Iota(in.builder, 0), Iota(in.builder, 0)};
  return {Concat(firsts, 0), Concat(counts, 0)};
}

// (data, firsts, counts, axes, steps) -> the slice
Value LowerWindow(const NodeInputs& in) {
  const Dims counts = KnownList(in, 2);
  std::vector<Cut> cuts = CutsOf(in);
  std::erase_if(cuts, [&](const Cut& cut) {
    return counts[cut.position] == cut.size && (cut.step == 1 || cut.size == 0);
  });
  // The narrowest goes first, as it leaves the least for the others to copy.
  std::ranges::stable_sort(cuts, {}, [&](const Cut& cut) {
    return static_cast<double>(counts[cut.position]) / static_cast<double>(cut.size);
  });
  Value x = in[0];
  for (const Cut& cut : cuts) {
    const Value offsets = Iota(in.builder, counts[cut.position]) * static_cast<double>(cut.step);
    x = Gather(x, ElementOf(in[1], cut) + offsets, cut.axis);
  }
  return x;
}

const Operator kBounds = {.name = "SliceBounds",
                          .read = Plain<LowerBounds>,
                          .inputs = {3, 5},
                          .outputs = {2},
                          .known_inputs = {kAxes, kSteps}};
const Operator kWindow = {.name = "SliceWindow",
                          .read = Plain<LowerWindow>,
                          .inputs = {3, 5},
                          .known_inputs = {2, kAxes, kSteps}};

}  // namespace

absl::Status RewriteRunTimeSlices(OnnxGraph& graph, UniqueNames& names) {
  absl::flat_hash_set<std::string> from_data;
  const auto add_inputs = [&](const OnnxGraph* each) {
    for (const TensorSpec& input : each->inputs) from_data.insert(input.name);
  };
  add_inputs(&graph);
  ForEachNode(graph,
              [&](const OnnxNode& node) { std::ranges::for_each(SubgraphsOf(node), add_inputs); });
  const auto is_data = [&](const std::string& name) {
    return !name.empty() && from_data.contains(name);
  };
  return RewriteNodes(graph, [&](OnnxNode node, std::vector<OnnxNode>& nodes) {
    if (node.op->structure != Structure::kNone ||
        (!node.op->reads_only_types && std::ranges::any_of(node.inputs, is_data))) {
      from_data.insert(node.outputs.begin(), node.outputs.end());
    }
    if (node.op->name == "Slice" && node.opset >= 10 && node.inputs.size() >= 3 &&
        (is_data(node.inputs[1]) || is_data(node.inputs[2]))) {
      OnnxNode& bounds = nodes.emplace_back(node);
      bounds.op = &kBounds;
      bounds.outputs = {names.Fresh("slice:firsts"), names.Fresh("slice:counts")};
      node.op = &kWindow;
      std::ranges::copy(bounds.outputs, node.inputs.begin() + 1);
    }
    nodes.push_back(std::move(node));
    return absl::OkStatus();
  });
}

}  // namespace gradwire
