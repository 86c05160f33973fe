#include <algorithm>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "engine/graph/sparse.h"
#include "engine/train/ties.h"
#include "server/graphs/names.h"
#include "server/rpc/handlers.h"
#include "server/rpc/tensor_decoder.h"
#include "server/rpc/text.h"
#include "server/rpc/upload_reader.h"

namespace gradwire::server {
namespace {

// At most 10 bytes each in any encoding, so a piece fits the 4 MiB that clients accept by default.
constexpr int64_t kElementsPerPiece = 256 << 10;

void Describe(const TensorSpec& spec, v1::TensorSpec& message) {
  message.set_name(ValidUtf8(spec.name));
  message.set_dtype(static_cast<v1::DType>(spec.dtype));
  message.set_sparse(spec.is_sparse);
  message.set_unknown_rank(!spec.shape);
  if (!spec.shape) return;
  for (const DimSpec& dim : *spec.shape) {
    v1::TensorSpec::Dimension& dimension = *message.add_shape();
    if (dim.size != DimSpec::kAny) {
      dimension.set_size(dim.size);
    } else if (!dim.symbol.empty()) {
      dimension.set_symbol(ValidUtf8(dim.symbol));
    }
  }
}

void Describe(const WeightSpec& spec, v1::WeightSpec& message) {
  message.set_name(ValidUtf8(spec.name));
  message.set_dtype(static_cast<v1::DType>(spec.type.dtype));
  message.mutable_shape()->Add(spec.type.shape.begin(), spec.type.shape.end());
  message.set_trainable(spec.trainable);
}

// A sparse input is one tensor to a client, and three to the graph.
void DescribeInputs(const Graph& graph, v1::Graph& message) {
  absl::flat_hash_set<std::string> companions;
  for (const TensorSpec& input : graph.inputs()) {
    if (!input.is_sparse) continue;
    companions.insert({SparseIndicesName(input.name), SparseShapeName(input.name)});
  }
  for (const TensorSpec& input : graph.inputs()) {
    if (!companions.contains(input.name)) Describe(input, *message.add_inputs());
  }
}

void DescribePlacements(const Engines::Pair& engines, const Model& model,
                        const std::stop_token& stop, v1::Graph& message) {
  const Plugin& plugin = *engines.plugin;
  const Graph& graph = *model.graph;
  const auto found_for = [&](const Graph& owner) {
    return plugin.PlacementsOf(owner.id(), engines.choice.allow_float16());
  };
  // One row need not suit the graph, and the device may be failing: the rest is still worth a
  // reply.
  if (found_for(graph).empty()) engines.serving->Rehearse(model, stop).IgnoreError();
  std::set<Placement> placements = found_for(graph);
  if (graph.training().graph != nullptr) placements.merge(found_for(*graph.training().graph));
  for (const auto& [node, operation, refusal] : placements) {
    v1::Placement& placement = *message.add_placements();
    placement.set_node(ValidUtf8(node));
    placement.set_operation(operation);
    placement.set_device(refusal.empty() ? plugin.name() : Engines::kCpu);
    placement.set_reason(ValidUtf8(refusal));
  }
}

// What tells of the graph's insides.
absl::Status DescribeForAdmin(Call& call, const Version& version, ServedGraph* served,
                              v1::Graph& message) {
  for (const Tie& tie : PossibleTies(version.model)) {
    v1::Tie& pair = *message.add_possible_ties();
    pair.set_leader(ValidUtf8(tie.leader));
    pair.set_follower(ValidUtf8(tie.follower));
  }
  if (call.engines().plugin != nullptr) {
    DescribePlacements(call.engines(), version.model, call.options().stop, message);
  }
  if (served == nullptr) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(*message.mutable_history(), served->HistoryOf(version.number));
  return absl::OkStatus();
}

// Replies with all that the caller may know about one version.
absl::Status ReplyWithGraph(Call& call, const std::string& name, const Version& version) {
  const Graph& graph = *version.model.graph;
  const bool is_admin = call.caller().role == Role::kAdmin;
  v1::Graph message;
  message.set_name(name);
  message.set_version(version.number);
  DescribeInputs(graph, message);
  for (const TensorSpec& output : graph.outputs()) Describe(output, *message.add_outputs());
  for (const WeightSpec& weight : graph.weights()) {
    if (is_admin || version.lineage->IsPublic(weight.name))
      Describe(weight, *message.add_weights());
  }
  message.set_batch_normalizations(graph.training().batch_normalizations);
  message.set_dropouts(graph.training().dropouts);
  ServedGraph* const served = call.UseGraph(name).value_or(nullptr);
  if (served != nullptr) {
    for (v1::Version& each : served->versions()) *message.add_versions() = std::move(each);
  }
  *message.mutable_device() = call.engines().choice;
  if (is_admin) GW_RETURN_IF_ERROR(DescribeForAdmin(call, version, served, message));
  call.Reply(message);
  return absl::OkStatus();
}

absl::Status WriteWeight(Call& call, const Version& version, int index, v1::Encoding encoding) {
  const NamedTensor weight{version.model.graph->weights()[index].name,
                           version.model.weights[index]};
  v1::ReadWeightsResponse response;
  response.set_version(version.number);
  int64_t offset = 0;
  do {  // An empty weight has one piece too.
    const int64_t count = std::min(kElementsPerPiece, weight.tensor.size() - offset);
    response.set_offset(offset);
    MessageWriter piece(response);
    GW_RETURN_IF_ERROR(piece.AddPiece(v1::ReadWeightsResponse::kPieceFieldNumber, weight, offset,
                                      count, encoding, kProtobufMaxBytes));
    GW_RETURN_IF_ERROR(call.Write(piece));
    offset += count;
  } while (offset < weight.tensor.size());
  return absl::OkStatus();
}

}  // namespace

absl::Status PutGraph(Call& call) {
  GW_ASSIGN_OR_RETURN(auto request, call.Read<v1::PutGraphRequest>());
  const std::string name = request ? request->graph() : "";
  // The graph may be new, but a bad name is refused before the upload.
  if (const absl::Status found = call.UseGraph(name).status(); absl::IsInvalidArgument(found)) {
    return found;
  }
  GW_ASSIGN_OR_RETURN(const VersionPtr version, ReadUpload(call, std::move(request)));
  call.Note(absl::StrCat("uploaded version ", version->number));
  return ReplyWithGraph(call, name, *version);
}

absl::Status DescribeGraph(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::DescribeGraphRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(*request));
  return ReplyWithGraph(call, request->graph(), *version);
}

absl::Status InferShapes(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::InferShapesRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(*request));
  GW_RETURN_IF_ERROR(call.CheckMayName(*version, request->inputs(), request->outputs()));
  TensorDecoder decoder(*version->model.graph, request.memory,
                        TensorDecoder::Placeholders::kAllowed);
  GW_ASSIGN_OR_RETURN(const auto inputs, decoder.Inputs(request->inputs()));
  const NameViews names = Views(request->outputs());
  const auto infer = [&](Engine& engine) {
    return engine.InferShapes(version->model, {inputs, names}, call.options().stop);
  };
  GW_ASSIGN_OR_RETURN(const auto outputs, call.Compute(version->model, "InferShapes", infer));
  v1::InferShapesResponse response;
  response.set_version(version->number);
  for (const TensorSpec& output : outputs) Describe(output, *response.add_outputs());
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status SetDevice(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::SetDeviceRequest>());
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(request->graph()));
  if (request->has_choice()) GW_RETURN_IF_ERROR(call.backend().engines.Check(request->choice()));
  GW_RETURN_IF_ERROR(graph->SetDevice(request->choice()));
  call.Reply(google::protobuf::Empty());
  call.Note(absl::StrCat("now on device '", call.engines().choice.device(), "'"));
  return absl::OkStatus();
}

absl::Status ListGraphs(Call& call) {
  GW_RETURN_IF_ERROR(call.Read<v1::ListGraphsRequest>().status());
  v1::ListGraphsResponse response;
  for (const auto& [name, graph] : call.backend().registry.All()) {
    const std::vector<v1::Version> versions = graph->versions();
    if (versions.empty()) continue;  // It has just been deleted.
    v1::ListGraphsResponse::Entry& entry = *response.add_graphs();
    entry.set_name(name);
    *entry.mutable_latest() = versions.back();
    const auto prod = std::ranges::find_if(versions, [](const v1::Version& version) {
      return std::ranges::contains(version.labels(), kServedLabel);
    });
    entry.set_served_version((prod != versions.end() ? *prod : versions.back()).number());
  }
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status DeleteGraph(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::DeleteGraphRequest>());
  GW_RETURN_IF_ERROR(call.UseGraph(request->graph()).status());
  GW_RETURN_IF_ERROR(call.backend().registry.Delete(request->graph()));
  call.Reply(google::protobuf::Empty());
  call.Note("deleted");
  return absl::OkStatus();
}

absl::Status ReadWeights(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::ReadWeightsRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(*request));
  const Graph& graph = *version->model.graph;
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding,
                      TensorDecoder(graph, request.memory).ReplyEncoding(request->encoding()));

  std::vector<int> indices(request->names().empty() ? graph.weights().size() : 0);
  std::ranges::iota(indices, 0);
  for (const std::string& name : request->names()) {
    GW_ASSIGN_OR_RETURN(indices.emplace_back(), graph.WeightIndex(name));
  }
  for (const int index : indices) GW_RETURN_IF_ERROR(WriteWeight(call, *version, index, encoding));
  if (indices.empty()) {
    v1::ReadWeightsResponse response;
    response.set_version(version->number);
    call.Reply(response);
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server
