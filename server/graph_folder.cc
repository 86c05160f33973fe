#include "server/graph_folder.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"
#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

namespace fs = std::filesystem;

// Empty if the folder cannot be read.
std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    if (!next->path().filename().string().starts_with('.')) entries.push_back(next->path());
  }
  return entries;
}

// Empty if there is none.
fs::path NewestNumberedModel(const fs::path& folder) {
  std::map<int64_t, fs::path> models;
  for (const fs::path& entry : EntriesOf(folder)) {
    int64_t number = 0;
    std::error_code error;
    if (absl::SimpleAtoi(entry.filename().string(), &number) &&
        fs::is_regular_file(entry / "model.onnx", error)) {
      models[number] = entry / "model.onnx";
    }
  }
  return models.empty() ? fs::path() : models.rbegin()->second;
}

// By the name of each graph. Of two layouts for one name, the numbered one counts.
std::map<std::string, fs::path> FindModels(const fs::path& folder) {
  std::map<std::string, fs::path> models;
  for (const fs::path& entry : EntriesOf(folder)) {
    std::error_code error;
    if (fs::path numbered = NewestNumberedModel(entry); !numbered.empty()) {
      models[entry.filename()] = std::move(numbered);
    } else if (absl::EqualsIgnoreCase(entry.extension().string(), ".onnx") &&
               fs::is_regular_file(entry, error)) {
      models.try_emplace(entry.stem(), entry);
    }
  }
  return models;
}

}  // namespace

absl::Status GraphFolder::Start(std::chrono::duration<double> interval) {
  std::error_code error;
  if (fs::directory_iterator(folder_, error); error) {
    return absl::NotFoundError(
        absl::StrCat("--graph-dir ", folder_.string(), ": ", error.message()));
  }
  Scan(/*is_first=*/true, {});
  scanner_ = std::jthread([this, interval](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      Scan(/*is_first=*/false, stop);
    }
  });
  return absl::OkStatus();
}

void GraphFolder::Scan(bool is_first, const std::stop_token& stop) try {
  const std::map<std::string, fs::path> models = FindModels(folder_);
  std::erase_if(watches_, [&](const auto& watch) { return !models.contains(watch.first); });
  for (const auto& [name, model] : models) Follow(name, model, is_first, watches_[name], stop);
} catch (const std::exception& error) {
  spdlog::error("cannot scan --graph-dir: {}", LogLine(error.what()));
}

void GraphFolder::Follow(const std::string& name, const fs::path& model, bool is_first,
                         Watch& watch, const std::stop_token& stop) {
  if (std::string stamp = ModelFiles::Stamp(model, watch.locations); stamp != watch.stamp) {
    watch = {watch.locations, std::move(stamp)};
    if (!is_first) return;
  }
  const bool was_deleted = watch.was_served && !registry_.Find(name).ok();
  if (watch.is_settled && !was_deleted) return;
  const absl::Status status = Load(name, model, watch, stop);
  watch.was_served = status.ok();
  // A fault in the files lasts until they change. One in the store may pass.
  watch.is_settled = !absl::IsUnavailable(status) && !absl::IsAborted(status) &&
                     !absl::StrContains(status.message(), "disk is full");
  if (status.ok() || absl::IsCancelled(status) || status.message() == watch.logged) return;
  watch.logged = std::string(status.message());
  spdlog::warn("{}", LogLine(absl::StrCat("cannot load ", model.string(), ": ", watch.logged)));
}

absl::Status GraphFolder::Load(const std::string& name, const fs::path& model, Watch& watch,
                               const std::stop_token& stop) {
  GW_ASSIGN_OR_RETURN(ModelFiles files, ModelFiles::Open(model, max_model_bytes_));
  if (const auto graph = registry_.Find(name); graph.ok()) {
    const stored::Files loaded = (*graph)->files();
    if (files.Match(loaded)) {
      watch.locations.assign_range(loaded.locations());
      return absl::OkStatus();
    }
  }
  const absl::StatusOr<VersionPtr> version =
      registry_.Put(name, files.AsUpload(stop), [&] { return files.Finish(); });
  if (!files.locations().empty() || version.ok()) watch.locations = files.locations();
  GW_RETURN_IF_ERROR(version.status());
  spdlog::info("{}", LogLine(absl::StrCat("graph '", name, "': version ", (*version)->number,
                                          " comes from ", model.string())));
  return absl::OkStatus();
}

}  // namespace gradwire::server
