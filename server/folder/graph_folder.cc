#include "server/folder/graph_folder.h"

#include <exception>
#include <utility>

#include "engine/tensor/status.h"
#include "server/folder/layout.h"
#include "server/log/log.h"
#include "server/scheduling/periodic.h"

namespace gradwire::server {
namespace {

namespace fs = std::filesystem;

// And not just out of reach, as when a shared disk fails.
bool IsMissing(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

}  // namespace

absl::Status GraphFolder::Start(std::chrono::duration<double> interval) {
  std::error_code error;
  if (fs::directory_iterator(options_.folder, error); error) {
    return absl::NotFoundError(
        absl::StrCat("--graph-dir ", options_.folder.string(), ": ", error.message()));
  }
  Scan(/*is_first=*/true, {});
  // A replica must not pass for ready without a graph that the others serve.
  for (const auto& [name, watch] : watches_) {
    if (!options_.is_replica || watch.was_served) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("--graph-dir: cannot load graph '", name, "': ", watch.logged));
  }
  scanner_ = Periodically(interval, [this](const auto& stop) { Scan(/*is_first=*/false, stop); });
  return absl::OkStatus();
}

void GraphFolder::Scan(bool is_first, const std::stop_token& stop) try {
  const std::map<std::string, fs::path> models = FindModels(options_.folder, options_.is_replica);
  const bool is_unmarked = IsMissing(options_.folder / kMarkerFile);
  was_marked_ = was_marked_ || !is_unmarked;
  const bool is_unmounted = IsMissing(options_.folder) || (was_marked_ && is_unmarked);
  std::erase_if(watches_, [&](const auto& entry) {
    const auto& [name, watch] = entry;
    if (models.contains(name) || is_unmounted || !IsMissing(watch.model)) return false;
    if (options_.is_replica) replica_.Drop(name);
    return true;
  });
  for (const auto& [name, model] : models) Follow(name, model, is_first, watches_[name], stop);
} catch (const std::exception& error) {
  Log(LogLevel::kError, absl::StrCat("cannot scan --graph-dir: ", error.what()));
}

void GraphFolder::Follow(const std::string& name, const fs::path& model, bool is_first,
                         Watch& watch, const std::stop_token& stop) {
  if (std::string stamp = ModelFiles::Stamp(model, watch.locations); stamp != watch.stamp) {
    watch = {model, watch.locations, std::move(stamp)};
    if (!is_first && model.filename() != kManifestFile) return;  // That is replaced in one step.
  }
  const bool was_deleted = watch.was_served && !registry_.Find(name).ok();
  const bool is_due = watch.scans_to_retry == 1;
  if (watch.scans_to_retry > 0) --watch.scans_to_retry;
  if (!is_due && !was_deleted) return;
  const absl::Status status = Load(name, model, watch, stop);
  watch.was_served = status.ok();
  // A fault in the files lasts until they change. One in the store may pass, and so may a lack of
  // room, though finding that out takes a whole import.
  if (absl::IsUnavailable(status) || absl::IsAborted(status)) watch.scans_to_retry = 1;
  if (absl::IsResourceExhausted(status)) watch.scans_to_retry = 10;
  if (!status.ok() && !absl::IsCancelled(status)) metrics_.RecordFolderError();
  if (status.ok() || absl::IsCancelled(status) || status.message() == watch.logged) return;
  watch.logged = std::string(status.message());
  LogWarning("cannot load ", model.string(), ": ", watch.logged);
}

absl::Status GraphFolder::Load(const std::string& name, const fs::path& model, Watch& watch,
                               const std::stop_token& stop) {
  if (model.filename() == kManifestFile) {
    GW_RETURN_IF_ERROR(replica_.FollowManifest(name, model, stop));
    LogInfo("graph '", name, "' follows ", model.string());
    return absl::OkStatus();
  }
  GW_ASSIGN_OR_RETURN(ModelFiles files, ModelFiles::Open(model, options_.max_model_bytes));
  if (const auto graph = registry_.Find(name); graph.ok() && !options_.is_replica) {
    const stored::Files loaded = (*graph)->files();
    if (files.Match(loaded)) {
      watch.locations.assign_range(loaded.locations());
      return absl::OkStatus();
    }
  }
  const absl::StatusOr<VersionPtr> version =
      options_.is_replica
          ? replica_.FollowModel(name, files, stop)
          : registry_.Put(name, files.AsUpload(stop), {}, [&] { return files.Finish(); });
  if (!files.locations().empty() || version.ok()) watch.locations = files.locations();
  GW_RETURN_IF_ERROR(version.status());
  LogInfo("graph '", name, "': version ", (*version)->number, " comes from ", model.string());
  return absl::OkStatus();
}

}  // namespace gradwire::server
