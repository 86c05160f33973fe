// Serves the models in a folder, and follows its changes.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <stop_token>
#include <string>
#include <thread>

#include "server/graphs/registry.h"
#include "server/model_files.h"

namespace gradwire::server {

// A model is "<name>.onnx", or "<name>/<number>/model.onnx" with the highest number. It becomes a
// version only if its bytes differ from those that the graph was last loaded from, and only once
// its files have stayed the same between two scans. One that fails is logged, and changes nothing.
class GraphFolder {
 public:
  GraphFolder(std::filesystem::path folder, Registry& registry, int64_t max_model_bytes)
      : folder_(std::move(folder)), registry_(registry), max_model_bytes_(max_model_bytes) {}

  // Loads what is there now, and then scans in the background until it is destroyed.
  absl::Status Start(std::chrono::duration<double> interval);

 private:
  // What the last scans found of one model.
  struct Watch {
    ModelFiles::Locations locations;
    std::string stamp;        // See ModelFiles::Stamp.
    bool is_settled = false;  // Whether the files of that stamp have been dealt with.
    bool was_served = false;  // And if so, whether they gave the graph a version.
    std::string logged;       // The last error, which is not logged again.
  };

  void Scan(bool is_first, const std::stop_token& stop);
  void Follow(const std::string& name, const std::filesystem::path& model, bool is_first,
              Watch& watch, const std::stop_token& stop);
  absl::Status Load(const std::string& name, const std::filesystem::path& model, Watch& watch,
                    const std::stop_token& stop);

  const std::filesystem::path folder_;
  Registry& registry_;
  const int64_t max_model_bytes_;
  std::map<std::string, Watch> watches_;
  std::jthread scanner_;
};

}  // namespace gradwire::server
