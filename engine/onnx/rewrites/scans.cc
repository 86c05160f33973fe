#include <algorithm>
#include <utility>

#include "engine/onnx/operator.h"
#include "engine/onnx/operators/parts.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/walk.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// (scan inputs) -> the length that they share
Lowering ReadLength(NodeReader& node) {
  return [axes = node.Required<Dims>("axes")](const NodeInputs& in) {
    int64_t length = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = NormalizeAxis(in.builder, axes[i], in[i].rank());
      if (!in.builder.ok()) return in[0];
      const int64_t size = in[i].shape()[axis];
      if (i > 0 && size != length) {
        return in.builder.Invalid("scan inputs must be equally long, not ", length, " and ", size);
      }
      length = size;
    }
    return in.builder.Scalar(DType::kInt64, static_cast<double>(length));
  };
}

// (a scan input, the trip number) -> that trip's element
Lowering ReadElement(NodeReader& node) {
  const int64_t stated_axis = node.Int("axis", 0);
  const bool reverse = node.Flag("reverse", false);
  return [=](const NodeInputs& in) {
    const int axis = NormalizeAxis(in.builder, stated_axis, in[0].rank());
    if (!in.builder.ok()) return in[0];
    TensorType type = in[0].type();
    const int64_t length = type.shape[axis];
    type.shape.erase(type.shape.begin() + axis);
    // No trip runs, but the types of one give the shapes of the scan outputs.
    if (length == 0) return Full(in.builder, type, 0);
    return Gather(in[0], reverse ? static_cast<double>(length - 1) - in[1] : in[1], axis);
  };
}

// (a Loop's scan output) -> the Scan's
Lowering ReadArrange(NodeReader& node) {
  const int64_t stated_axis = node.Int("axis", 0);
  const bool reverse = node.Flag("reverse", false);
  return [=](const NodeInputs& in) {
    const int64_t length = in[0].shape()[0];
    const int axis = NormalizeAxis(in.builder, stated_axis, in[0].rank());
    Dims order = AllAxes(in[0]);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    return Transpose(reverse && length > 0 ? Slice(in[0], 0, length - 1, length, -1) : in[0],
                     order);
  };
}

const Operator kLength = {.name = "ScanLength",
                          .read = ReadLength,
                          .inputs = {1, Arity::kVariadic},
                          .reads_only_types = true};
const Operator kElement = {.name = "ScanElement", .read = ReadElement, .inputs = {2}};
const Operator kArrange = {.name = "ScanOutput", .read = ReadArrange};

// How the scan inputs, or the scan outputs, are laid out.
struct Layouts {
  Layouts(NodeReader& node, const std::string& prefix, size_t count)
      : axes(Read(node, prefix + "axes", count)),
        directions(Read(node, prefix + "directions", count)) {
    if (std::ranges::any_of(directions, [](int64_t each) { return each != 0 && each != 1; })) {
      node.Invalid("attribute '", prefix, "directions' must hold only 0 and 1");
    }
  }

  static Dims Read(NodeReader& node, const std::string& name, size_t count) {
    Dims list = node.Optional<Dims>(name).value_or(Dims(count, 0));
    if (list.size() != count) {
      node.Invalid("attribute '", name, "' must have ", count, " elements, not ", list.size());
    }
    return list;
  }

  Attributes At(size_t index) const {
    return {{"axis", axes[index]}, {"reverse", directions[index]}};
  }

  Dims axes;
  Dims directions;
};

absl::Status RewriteScan(const OnnxNode& scan, UniqueNames& names, std::vector<OnnxNode>& nodes) {
  GW_RETURN_IF_ERROR(CheckArity("input", scan.inputs, {1, Arity::kVariadic}));
  NodeReader reader(scan);
  const auto scanned = reader.Required<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(scan.inputs)) {
    reader.Invalid("attribute 'num_scan_inputs' must be 1 to ", scan.inputs.size(), ", not ",
                   scanned);
    return reader.Finish();
  }
  const int64_t carried = std::ssize(scan.inputs) - scanned;
  const int64_t stacked = std::max<int64_t>(std::ssize(scan.outputs) - carried, 0);
  const Layouts inputs(reader, "scan_input_", scanned);
  const Layouts outputs(reader, "scan_output_", stacked);
  const GraphPtr body = reader.Graph("body", scan.inputs.size(), scan.outputs.size());
  GW_RETURN_IF_ERROR(reader.Finish());

  Expansion expansion(scan, names, nodes);
  const std::string length = names.Fresh("scan:length");
  const std::string trip = names.Fresh("scan:trip");
  const std::string condition = names.Fresh("scan:condition");
  const auto first_scanned = scan.inputs.begin() + carried;
  expansion.Add(kLength, Strings(first_scanned, scan.inputs.end()), {length},
                {{"axes", inputs.axes}});

  std::vector<OnnxNode> elements;
  for (int64_t i = 0; i < scanned; ++i) {
    Expansion(scan, names, elements)
        .Add(kElement, {first_scanned[i], trip}, {body->inputs[carried + i].name}, inputs.At(i));
  }
  body->nodes.insert(body->nodes.begin(), elements.begin(), elements.end());
  body->inputs.resize(carried);
  body->inputs.insert(body->inputs.begin(), {TensorSpec{trip}, TensorSpec{condition}});
  body->outputs.insert(body->outputs.begin(), TensorSpec{condition});

  const size_t loop = nodes.size();
  expansion.Add(OperatorFor(Structure::kLoop), {length, ""}, scan.outputs, {{"body", body}});
  nodes[loop].inputs.insert(nodes[loop].inputs.end(), scan.inputs.begin(), first_scanned);
  for (int64_t i = 0; i < stacked; ++i) {
    const std::string& output = scan.outputs[carried + i];
    if (output.empty() || (outputs.axes[i] == 0 && outputs.directions[i] == 0)) continue;
    const std::string rows = names.Fresh(output + ":rows");
    nodes[loop].outputs[carried + i] = rows;
    expansion.Add(kArrange, {rows}, {output}, outputs.At(i));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RewriteScans(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget) {
  return RewriteNodes(graph, [&](OnnxNode node, std::vector<OnnxNode>& nodes) {
    if (node.op->structure != Structure::kScan) {
      nodes.push_back(std::move(node));
      return absl::OkStatus();
    }
    if (node.opset < 9) {
      return absl::UnimplementedError("Scan before opset 9, with a batch axis, is not supported");
    }
    GW_RETURN_IF_ERROR(budget.Spend((node.inputs.size() + node.outputs.size()) *
                                    (ExpansionBudget::kNodeBytes + node.label.size())));
    return RewriteScan(node, names, nodes);
  });
}

}  // namespace gradwire
