#include "engine/onnx/operators/sequences.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/rewrites/rewrites.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

using Nodes = std::vector<OnnxNode>;

// Other runtimes take a position of shape [1] too.
Value RowAt(const NodeInputs& in) { return Gather(in[0], Reshape(in[1], {}), 0); }
const Operator kRowAt = {.name = "SequenceAt", .read = Plain<RowAt>, .inputs = {2}};

struct Part {
  std::string tensor;
  PartKind kind = PartKind::kElement;
};

bool IsElement(const Part& part) { return part.kind == PartKind::kElement; }

struct Sequence {
  std::vector<Part> parts;
  int64_t dtype = static_cast<int64_t>(DType::kFloat32);  // Of use only while it is empty.
  std::string split;                                      // These two are for PartKind::kPieces.
  Attributes split_attributes;

  Nodes* home = nullptr;  // Of the graph that defines it.
  std::string stack;      // All its elements as rows, once something has needed that.
};

class SequenceRewriter {
 public:
  SequenceRewriter(UniqueNames& names, ExpansionBudget& budget) : names_(names), budget_(budget) {}

  absl::Status Run(OnnxGraph& graph) {
    for (const Initializer& each : graph.initializers) NoteInteger(each.name, each.tensor);
    GW_RETURN_IF_ERROR(Rewrite(graph));
    for (const TensorSpec& output : graph.outputs) {
      if (Find(output.name) == nullptr) continue;
      return absl::UnimplementedError(absl::StrCat(
          "output '", output.name, "' is a sequence: pass it through ConcatFromSequence"));
    }
    return absl::OkStatus();
  }

 private:
  Sequence* Find(const std::string& name) {
    const auto entry = sequences_.find(name);
    return entry == sequences_.end() ? nullptr : &entry->second;
  }

  absl::Status Define(const std::string& name, Sequence sequence, Nodes& home) {
    size_t bytes = 0;
    for (const Part& part : sequence.parts) bytes += sizeof(part) + part.tensor.size();
    sequence.home = &home;
    sequence.stack.clear();
    if (!name.empty()) sequences_[name] = std::move(sequence);
    return budget_.Spend(bytes);
  }

  // Defines the sequence `name`, and changes that to the name of a tensor that is to be its rows.
  absl::Status DefineAsRows(std::string& name, Nodes& home) {
    const std::string sequence = std::exchange(name, names_.Fresh(name + ":rows"));
    return Define(sequence, {.parts = {{name, PartKind::kRows}}}, home);
  }

  void NoteInteger(const std::string& name, const Tensor& tensor) {
    if (IsInteger(tensor.dtype()) && tensor.rank() == 0) integers_[name] = tensor.ToDims()[0];
  }

  void NoteConstant(const OnnxNode& node) {
    if (node.op->name != "Constant" || node.outputs.size() != 1) return;
    for (const auto& [name, value] : node.attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&value)) NoteInteger(node.outputs[0], *tensor);
      if (const auto* integer = std::get_if<int64_t>(&value)) integers_[node.outputs[0]] = *integer;
    }
  }

  // Adds a node that reads the sequence in place of `source`.
  absl::Status Read(SequenceReader reader, const Sequence& sequence, const std::string& position,
                    OnnxNode source, Nodes& nodes) {
    source.op = &OperatorFor(reader);
    source.inputs = {position, sequence.split};
    Dims kinds;
    size_t bytes = 0;
    for (const Part& part : sequence.parts) {
      source.inputs.push_back(part.tensor);
      kinds.push_back(static_cast<int64_t>(part.kind));
      bytes += sizeof(part) + part.tensor.size();
    }
    source.attributes["kinds"] = kinds;
    for (const auto& [name, value] : sequence.split_attributes) source.attributes[name] = value;
    nodes.push_back(std::move(source));
    return budget_.Spend(bytes);
  }

  // It is made where the sequence is, and so once, however many trips of a loop read it.
  absl::StatusOr<std::string> StackOf(Sequence& sequence, const std::string& label) {
    if (sequence.parts.size() == 1 && sequence.parts[0].kind == PartKind::kRows) {
      return sequence.parts[0].tensor;
    }
    if (!sequence.stack.empty()) return sequence.stack;
    sequence.stack = names_.Fresh("sequence elements");
    const OnnxNode node{
        .label = label, .outputs = {sequence.stack}, .attributes = {{"dtype", sequence.dtype}}};
    GW_RETURN_IF_ERROR(Read(SequenceReader::kStack, sequence, "", node, *sequence.home));
    return sequence.stack;
  }

  absl::Status Rewrite(OnnxGraph& graph) {
    for (OnnxNode& node : std::exchange(graph.nodes, {})) {
      const std::string label = node.label;
      GW_RETURN_IF_ERROR(Within(Rewrite(std::move(node), graph.nodes), label));
    }
    return absl::OkStatus();
  }

  absl::Status Rewrite(OnnxNode node, Nodes& nodes) {
    NoteConstant(node);
    if (IsSequenceOperator(*node.op)) return RewriteOperator(std::move(node), nodes);
    if (node.op->name == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1) {
      if (const Sequence* same = Find(node.inputs[0])) return Define(node.outputs[0], *same, nodes);
    }
    if (node.op->structure == Structure::kLoop && SubgraphsOf(node).size() == 1) {
      GW_RETURN_IF_ERROR(RewriteLoop(node, *SubgraphsOf(node)[0], nodes));
    } else {
      GW_RETURN_IF_ERROR(RewriteSubgraphs(node, nodes));
    }
    for (const std::string& name : node.inputs) {
      if (Find(name) == nullptr) continue;
      return InvalidArgument("'", name, "' is a sequence, where a tensor is needed");
    }
    nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status RewriteSubgraphs(OnnxNode& node, Nodes& nodes) {
    std::map<size_t, size_t> results;  // How many graphs give a sequence at each position.
    for (OnnxGraph* inner : SubgraphsOf(node)) {
      GW_RETURN_IF_ERROR(Rewrite(*inner));
      for (size_t i = 0; i < inner->outputs.size(); ++i) {
        Sequence* result = Find(inner->outputs[i].name);
        if (result == nullptr) continue;
        if (node.op->structure != Structure::kIf || i >= node.outputs.size()) {
          return InvalidArgument("output ", i, " of its graph cannot be a sequence");
        }
        GW_ASSIGN_OR_RETURN(inner->outputs[i].name, StackOf(*result, node.label));
        ++results[i];
      }
    }
    for (const auto& [i, count] : results) {
      if (count != 2) return InvalidArgument("only one branch makes output ", i, " a sequence");
      GW_RETURN_IF_ERROR(DefineAsRows(node.outputs[i], nodes));
    }
    return absl::OkStatus();
  }

  absl::Status RewriteLoop(OnnxNode& loop, OnnxGraph& body, Nodes& nodes) {
    // A loop whose parts do not fit is refused when it is assembled.
    const bool fits = body.inputs.size() == loop.inputs.size() &&
                      body.outputs.size() == loop.outputs.size() + 1 &&
                      loop.outputs.size() + 2 >= loop.inputs.size();
    std::vector<size_t> carried;  // Positions among the inputs.
    for (size_t i = 2; fits && i < loop.inputs.size(); ++i) {
      if (Find(loop.inputs[i]) == nullptr) continue;
      carried.insert(carried.begin(), i);  // Last first, as some will be taken out.
      GW_RETURN_IF_ERROR(DefineAsRows(body.inputs[i].name, body.nodes));
    }
    GW_RETURN_IF_ERROR(Rewrite(body));
    if (carried.empty()) return absl::OkStatus();

    Uses uses = CountUses(body);
    for (const size_t i : carried) {
      Sequence* next = Find(body.outputs[i - 1].name);
      if (next == nullptr) return InvalidArgument("input ", i, " must stay a sequence");
      const std::string& previous = body.inputs[i].name;
      const bool only_grows = uses[previous] == 1 && next->parts.size() > 1 &&
                              next->parts[0].tensor == previous &&
                              std::all_of(next->parts.begin() + 1, next->parts.end(), IsElement);
      if (only_grows) {
        GW_RETURN_IF_ERROR(CollectAppended(loop, body, i, *next, nodes));
        continue;
      }
      GW_ASSIGN_OR_RETURN(body.outputs[i - 1].name, StackOf(*next, loop.label));
      GW_ASSIGN_OR_RETURN(loop.inputs[i], StackOf(*Find(loop.inputs[i]), loop.label));
      GW_RETURN_IF_ERROR(DefineAsRows(loop.outputs[i - 2], nodes));
    }
    return absl::OkStatus();
  }

  // By nodes and as outputs, at any depth.
  using Uses = absl::flat_hash_map<std::string, int>;
  Uses CountUses(const OnnxGraph& graph) {
    Uses uses;
    for (const TensorSpec& output : graph.outputs) {
      const Sequence* sequence = Find(output.name);
      if (sequence == nullptr) continue;
      for (const Part& part : sequence->parts) ++uses[part.tensor];
    }
    ForEachNode(graph, [&](const OnnxNode& node) {
      for (const std::string& name : node.inputs) ++uses[name];
      for (const OnnxGraph* inner : SubgraphsOf(node)) {
        for (const TensorSpec& output : inner->outputs) ++uses[output.name];
      }
    });
    return uses;
  }

  // What each trip appends to carried input `i` becomes a scan output, so no trip copies the rest.
  absl::Status CollectAppended(OnnxNode& loop, OnnxGraph& body, size_t i, const Sequence& next,
                               Nodes& nodes) {
    Sequence appended{.parts = {next.parts.begin() + 1, next.parts.end()}, .home = &body.nodes};
    GW_ASSIGN_OR_RETURN(const std::string rows, StackOf(appended, loop.label));
    Sequence result = *Find(loop.inputs[i]);
    const std::string name = loop.outputs[i - 2];
    const auto erase = [](auto& list, size_t position) { list.erase(list.begin() + position); };
    erase(loop.inputs, i);
    erase(body.inputs, i);
    erase(body.outputs, i - 1);
    erase(loop.outputs, i - 2);
    body.outputs.push_back({rows});
    loop.outputs.push_back(names_.Fresh(name + ":trips"));
    result.parts.push_back({loop.outputs.back(), PartKind::kTrips});
    return Define(name, std::move(result), nodes);
  }

  absl::Status RewriteOperator(OnnxNode node, Nodes& nodes) {
    GW_RETURN_IF_ERROR(CheckArity("input", node.inputs, node.op->inputs));
    GW_RETURN_IF_ERROR(CheckArity("output", node.outputs, node.op->outputs));
    const absl::string_view op = node.op->name;
    if (op == "SequenceEmpty" || op == "SequenceConstruct" || op == "SplitToSequence") {
      return Create(node, nodes);
    }
    Sequence* sequence = Find(node.inputs[0]);
    if (sequence == nullptr) {
      return InvalidArgument("no earlier node makes '", node.inputs[0], "' a sequence");
    }
    if (op == "ConcatFromSequence")
      return Read(SequenceReader::kConcat, *sequence, "", node, nodes);
    GW_RETURN_IF_ERROR(NodeReader(node).Finish());
    if (op == "SequenceLength") return Read(SequenceReader::kLength, *sequence, "", node, nodes);
    if (op != "SequenceAt") return Change(*sequence, std::move(node), nodes);

    const std::string position = node.inputs[1];
    const bool is_rows = sequence->parts.size() == 1 && sequence->parts[0].kind == PartKind::kRows;
    if (integers_.contains(position) || (sequence->home == &nodes && !is_rows)) {
      return Read(SequenceReader::kAt, *sequence, position, std::move(node), nodes);
    }
    // Unlike that, a gather needs no new program for each position.
    GW_ASSIGN_OR_RETURN(node.inputs[0], StackOf(*sequence, node.label));
    node.op = &kRowAt;
    nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status Create(const OnnxNode& node, Nodes& nodes) {
    NodeReader reader(node);
    Sequence sequence;
    if (node.op->name == "SplitToSequence") {
      sequence.parts = {{node.inputs[0], PartKind::kPieces}};
      sequence.split = node.inputs.size() > 1 ? node.inputs[1] : "";
      sequence.split_attributes = {{"split_axis", reader.Int("axis", 0)},
                                   {"keepdims", reader.Int("keepdims", 1)}};
    } else {
      if (node.inputs.empty()) sequence.dtype = reader.Int("dtype", sequence.dtype);
      for (const std::string& name : node.inputs) sequence.parts.push_back({name});
    }
    GW_RETURN_IF_ERROR(reader.Finish());
    return Define(node.outputs[0], std::move(sequence), nodes);
  }

  // SequenceInsert and SequenceErase.
  absl::Status Change(Sequence sequence, OnnxNode node, Nodes& nodes) {
    const bool inserts = node.op->name == "SequenceInsert";
    node.inputs.resize(node.op->inputs.max);
    const std::string position = node.inputs.back();
    const std::string name = node.outputs[0];
    std::vector<Part>& parts = sequence.parts;
    const int64_t length = std::ssize(parts);
    std::optional<int64_t> index;  // Among the parts.
    if (position.empty() && inserts) {
      index = length;
    } else if (std::ranges::all_of(parts, IsElement) &&
               (position.empty() || integers_.contains(position))) {
      const int64_t given = position.empty() ? -1 : integers_[position];
      index = given < 0 ? given + length : given;
    }
    if (index && *index >= 0 && *index < length + (inserts ? 1 : 0)) {
      const auto place = parts.begin() + *index;
      inserts ? parts.insert(place, {node.inputs[1]}) : parts.erase(place);
      return Define(name, std::move(sequence), nodes);
    }
    if (inserts) parts.push_back({node.inputs[1]});
    GW_RETURN_IF_ERROR(DefineAsRows(node.outputs[0], nodes));
    return Read(inserts ? SequenceReader::kInsert : SequenceReader::kErase, sequence, position,
                std::move(node), nodes);
  }

  UniqueNames& names_;
  ExpansionBudget& budget_;
  absl::node_hash_map<std::string, Sequence> sequences_;
  absl::flat_hash_map<std::string, int64_t> integers_;  // The constant scalars.
};

}  // namespace

absl::Status RewriteSequences(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget) {
  bool any = false;
  ForEachNode(graph, [&](const OnnxNode& node) { any = any || IsSequenceOperator(*node.op); });
  return any ? SequenceRewriter(names, budget).Run(graph) : absl::OkStatus();
}

}  // namespace gradwire
