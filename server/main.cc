// gradwire-server: puts the parts together, and runs them until it is told to stop.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <exception>
#include <iostream>

#include "engine/tensor/status.h"
#include "server/flags.h"
#include "server/graph_folder.h"
#include "server/metrics/metrics_endpoint.h"
#include "server/rpc/build_info.h"
#include "server/rpc/methods.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

// Call before any thread starts, so that all inherit the mask and only sigwait gets these signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
}

absl::StatusOr<std::unique_ptr<Engines>> StartEngines(const Flags& flags) {
  Engines::Options options{flags.engine};
  GW_ASSIGN_OR_RETURN(options.plugins, ReadPluginFlags(flags.devices));
  options.default_choice.set_device(flags.devices.device);
  options.default_choice.set_allow_float16(flags.allow_float16);
  return Engines::Create(options);
}

void WarnOfMissingDevices(const Registry& registry, const Engines& engines) {
  for (const auto& [name, graph] : registry.All()) {
    const v1::DeviceChoice choice = graph->device();
    if (choice.device().empty() || engines.Check(choice).ok()) continue;
    spdlog::warn("graph '{}' runs on {}, as its device {} is not loaded", name,
                 engines.For({}).choice.device(), LogLine(choice.device()));
  }
}

absl::Status Serve(const Flags& flags) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  std::signal(SIGXFSZ,
              SIG_IGN);  // A limit on the size of files fails a write, as a full disk does.

  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Engines> engines, StartEngines(flags));
  const EngineInfo info = engines->cpu_info();
  std::vector<const Plugin*> plugins;
  for (const std::unique_ptr<Plugin>& plugin : engines->plugins()) {
    spdlog::info("device {}: {}", plugin->name(), LogLine(plugin->traits().description));
    plugins.push_back(plugin.get());
  }
  Metrics metrics(MethodNames(), [&] { return engines->plan_cache_stats(); }, plugins);
  const absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(flags.data_dir);
  GW_RETURN_IF_ERROR(Within(store.status(), "--data-dir ", flags.data_dir));
  const auto forget = [&](const Graph& graph) { engines->Forget(graph); };
  Registry registry({**store, flags.limits.max_trained_versions, forget}, metrics);
  GW_RETURN_IF_ERROR(Within(registry.Load(), "--data-dir ", flags.data_dir));
  WarnOfMissingDevices(registry, *engines);
  GraphFolder folder(flags.graph_dir, registry, flags.limits.max_model_bytes);
  if (!flags.graph_dir.empty()) {
    GW_RETURN_IF_ERROR(folder.Start(std::chrono::duration<double>(flags.graph_dir_seconds)));
  }
  TapeStore tapes(flags.limits.max_tape_bytes, metrics);
  // More workers than cores, so that a few long calls do not hold up all the rest.
  Scheduler scheduler(2 * info.threads + 2, flags.limits.max_calls);
  const Backend backend{flags.limits, *engines, metrics, registry, tapes, scheduler};

  GW_ASSIGN_OR_RETURN(const MetricsEndpoint endpoint,
                      MetricsEndpoint::Start(flags.metrics_listen, metrics));
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> server,
                      RpcServer::Start(flags.listen, flags.polling_threads, backend));
  spdlog::info("gradwire-server {} ({}) on {}, {}, {} threads", kVersion, kCommit,
               flags.devices.device, info.simd_target, info.threads);
  spdlog::info("{} graphs in {}", registry.All().size(), LogLine(flags.data_dir));
  spdlog::info("listening on {}, metrics on {}", WithPort(flags.listen, server->port()),
               WithPort(flags.metrics_listen, endpoint.port()));

  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("shutting down on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
  scheduler.Drain(std::chrono::seconds(flags.shutdown_grace_seconds));
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  const std::variant<Flags, int> parsed = ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& flags = std::get<Flags>(parsed);

  spdlog::set_default_logger(spdlog::stderr_color_mt("gradwire"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(flags.log_level));

  const absl::Status status = Serve(flags);
  if (!status.ok()) spdlog::error(LogLine(status.message()));
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace gradwire::server

int main(int argc, char** argv) {
  try {
    return gradwire::server::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "gradwire-server: " << error.what() << '\n';
    return 1;
  }
}
