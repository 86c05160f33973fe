#include "server/rpc/handlers.h"

namespace gradwire::server {

absl::Status ListVersions(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::ListVersionsRequest>());
  GW_ASSIGN_OR_RETURN(const ServedGraph* graph, call.UseGraph(request->graph()));
  v1::ListVersionsResponse response;
  for (v1::Version& version : graph->versions()) *response.add_versions() = std::move(version);
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status SetLabel(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::SetLabelRequest>());
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(request->graph()));
  GW_ASSIGN_OR_RETURN(const v1::Version version,
                      graph->SetLabel(request->label(), request->version()));
  call.Reply(version);
  call.Note(absl::StrCat("labelled version ", version.number(), " '", request->label(), "'"));
  return absl::OkStatus();
}

absl::Status DeleteLabel(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::DeleteLabelRequest>());
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(request->graph()));
  GW_RETURN_IF_ERROR(graph->DeleteLabel(request->label()));
  call.Reply(google::protobuf::Empty());
  call.Note(absl::StrCat("deleted label '", request->label(), "'"));
  return absl::OkStatus();
}

absl::Status Rollback(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::RollbackRequest>());
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(request->graph()));
  GW_ASSIGN_OR_RETURN(const v1::Version version,
                      graph->Rollback({request->version(), request->label()}));
  call.Reply(version);
  call.Note(absl::StrCat("rolled back to version ", version.parent_version(), ", as version ",
                         version.number()));
  return absl::OkStatus();
}

absl::Status DeleteVersion(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::DeleteVersionRequest>());
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(request->graph()));
  GW_RETURN_IF_ERROR(graph->DeleteVersion(request->version()));
  call.Reply(google::protobuf::Empty());
  call.Note(absl::StrCat("deleted version ", request->version()));
  return absl::OkStatus();
}

}  // namespace gradwire::server
