// The command line of gradwire-server.
#pragma once

#include <string>
#include <variant>

#include "engine/runtime/engine.h"
#include "server/plugin_flags.h"
#include "server/rpc/backend.h"

namespace gradwire::server {

struct Flags {
  std::string listen = "127.0.0.1:8500";
  std::string metrics_listen = "127.0.0.1:8501";
  std::string data_dir;
  std::string graph_dir;
  double graph_dir_seconds = 2;
  EngineOptions engine;
  PluginFlags devices;
  bool allow_float16 = false;
  Limits limits;
  int polling_threads = 1;
  int shutdown_grace_seconds = 5;
  std::string log_level = "info";
};

// The flags, or else the code to exit with, after printing the help, the version or the fault.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace gradwire::server
