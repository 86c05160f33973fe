#include "server/folder/publisher.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <fstream>
#include <utility>

#include "engine/onnx/export/export.h"
#include "engine/tensor/status.h"
#include "server/graphs/names.h"
#include "server/log/log.h"
#include "server/scheduling/background.h"
#include "server/scheduling/periodic.h"

namespace gradwire::server {
namespace {

namespace fs = std::filesystem;

// Readers of a folder pass over names that start with a dot.
constexpr const char* kDraft = ".draft";

absl::Status Sync(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool synced = file >= 0 && fsync(file) == 0;
  if (file >= 0) close(file);
  return synced ? absl::OkStatus() : absl::UnavailableError("cannot sync " + path.string());
}

absl::Status WriteFile(const fs::path& path, absl::FunctionRef<void(std::ostream&)> write) {
  std::ofstream file(path, std::ios::binary);
  write(file);
  file.close();
  if (file) return Sync(path);
  return absl::UnavailableError(
      absl::StrCat("cannot write ", path.string(), ": ", std::generic_category().message(errno)));
}

// In training mode, so that a replica's import has both modes, as the trainer's has.
absl::Status ExportInto(const fs::path& folder, const Version& version) {
  const ExportOptions options{.training = true};
  GW_ASSIGN_OR_RETURN(const OnnxFiles files,
                      ExportModel(version.lineage->source(), version.model, options));
  const fs::path draft = folder / kDraft;
  fs::remove_all(draft);
  fs::create_directories(draft);
  GW_RETURN_IF_ERROR(WriteFile(draft / kModelFile, [&](std::ostream& out) { out << files.model; }));
  if (!files.data.empty()) {
    GW_RETURN_IF_ERROR(WriteFile(draft / options.data_location, [&](std::ostream& out) {
      for (const auto& [offset, tensor] : files.data) out.seekp(offset) << tensor.bytes();
    }));
  }
  GW_RETURN_IF_ERROR(Sync(draft));
  const fs::path own = folder / absl::StrCat(version.number);
  fs::remove_all(own);
  fs::rename(draft, own);
  return Sync(folder);
}

absl::Status ReplaceManifest(const fs::path& folder, const Manifest& manifest) {
  const fs::path draft = folder / kDraft;
  fs::remove_all(draft);
  GW_RETURN_IF_ERROR(WriteFile(draft, [&](std::ostream& out) { out << ManifestText(manifest); }));
  fs::rename(draft, folder / kManifestFile);
  return Sync(folder);
}

bool Lists(const Manifest& manifest, int64_t number) {
  return std::ranges::contains(manifest.versions(), number, &v1::Version::number);
}

}  // namespace

absl::Status Publisher::Start(std::chrono::duration<double> interval) {
  std::error_code error;
  if (fs::create_directories(folder_, error)) {
    fs::permissions(folder_, fs::perms::others_all, fs::perm_options::remove, error);
  }
  if (!error && access(folder_.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) return InvalidArgument("--publish-dir ", folder_.string(), ": ", error.message());
  std::ofstream(folder_ / kMarkerFile, std::ios::app).flush();
  // One may have been deleted just before a crash.
  GW_ASSIGN_OR_RETURN(const auto deleted, LoadDeletedNames(registry_.store()));
  for (const std::string& name : deleted) outcomes_.try_emplace(name);
  for (const auto& [name, graph] : registry_.All()) outcomes_.try_emplace(name);
  thread_ = Periodically(interval, [this](const std::stop_token& /*stop*/) {
    MoveThisThreadToBackground();
    PublishAll();
  });
  return absl::OkStatus();
}

Publisher::~Publisher() {
  if (!thread_.joinable()) return;
  thread_ = {};
  PublishAll();
}

void Publisher::PublishAll() {
  const Registry::Graphs graphs = registry_.All();
  std::erase_if(outcomes_, [&](const auto& outcome) {
    if (graphs.contains(outcome.first)) return false;
    std::error_code error;
    if (!fs::exists(folder_ / outcome.first / kManifestFile, error)) return !error;
    // Moved aside first, so that no replica finds versions without their manifest.
    const fs::path aside = folder_ / kDraft;
    fs::remove_all(aside, error);
    fs::rename(folder_ / outcome.first, aside, error);
    fs::remove_all(aside, error);
    return !fs::exists(folder_ / outcome.first, error);
  });
  for (const auto& [name, graph] : graphs) {
    absl::Status outcome;
    try {
      outcome = Publish(folder_ / name, *graph);
    } catch (const std::exception& error) {
      outcome = absl::UnavailableError(error.what());
    }
    // The graph changed meanwhile, and the next look will see how.
    if (absl::IsNotFound(outcome)) outcome = absl::OkStatus();
    if (!outcome.ok()) metrics_.RecordFolderError();
    if (std::exchange(outcomes_[name], outcome) != outcome && !outcome.ok()) {
      LogWarning("cannot publish graph '", name, "': ", outcome.message());
    }
  }
}

absl::Status Publisher::Publish(const fs::path& folder, ServedGraph& graph) {
  const Manifest old = ReadManifest(folder / kManifestFile).value_or(Manifest());
  GW_ASSIGN_OR_RETURN(const VersionPtr latest, graph.Pin({.label = kLatestLabel}));
  int64_t before = 0;
  for (const v1::Version& info : old.versions()) {
    if (info.number() < latest->number) before = info.number();
  }
  Manifest manifest;
  for (const v1::Version& info : graph.versions()) {
    const auto is_same = [&](const v1::Version& each) { return IsSameVersion(each, info); };
    const bool is_there = std::ranges::any_of(old.versions(), is_same) &&
                          exists(folder / absl::StrCat(info.number()) / kModelFile);
    const bool is_latest = info.number() == latest->number;
    const bool is_previous = is_there && info.number() == before;
    if (!is_latest && !is_previous && info.labels().empty()) continue;
    *manifest.add_versions() = info;
    if (is_there) continue;
    GW_ASSIGN_OR_RETURN(const VersionPtr version,
                        is_latest ? latest : graph.Pin({.label = info.labels(0)}));
    if (version->number != info.number()) return absl::NotFoundError("the label has moved");
    GW_RETURN_IF_ERROR(ExportInto(folder, *version));
  }
  if (manifest.versions().empty() || ManifestText(manifest) == ManifestText(old)) {
    return absl::OkStatus();
  }
  GW_RETURN_IF_ERROR(ReplaceManifest(folder, manifest));
  // A replica may still be reading what the old manifest lists.
  for (const auto& [number, model] : NumberedModels(folder)) {
    if (!Lists(manifest, number) && !Lists(old, number)) fs::remove_all(model.parent_path());
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server
