// gradwire-server: puts the parts together, and runs them until it is told to stop.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <exception>
#include <future>
#include <iostream>

#include "engine/tensor/status.h"
#include "server/flags.h"
#include "server/graph_folder.h"
#include "server/metrics/metrics_endpoint.h"
#include "server/rpc/build_info.h"
#include "server/rpc/methods.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/text.h"
#include "server/scheduling/background.h"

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

// Training has threads of its own, which give way to those that serve.
absl::StatusOr<std::unique_ptr<Engine>> BackgroundEngine(const EngineOptions& options) {
  return std::async(std::launch::async,
                    [&] {
                      MoveThisThreadToBackground();
                      return Engine::Create(options);
                    })
      .get();
}

PlanCacheStats operator+(const PlanCacheStats& a, const PlanCacheStats& b) {
  return {a.hits + b.hits, a.misses + b.misses, a.entries + b.entries, a.bytes + b.bytes};
}

absl::Status Serve(const Flags& flags) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  std::signal(SIGXFSZ,
              SIG_IGN);  // A limit on the size of files fails a write, as a full disk does.

  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Create(flags.engine));
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> training_engine,
                      BackgroundEngine(flags.engine));
  const EngineInfo info = engine->info();
  Metrics metrics(MethodNames(),
                  [&] { return engine->plan_cache_stats() + training_engine->plan_cache_stats(); });
  const absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(flags.data_dir);
  GW_RETURN_IF_ERROR(Within(store.status(), "--data-dir ", flags.data_dir));
  const auto forget = [&](const Graph& graph) {
    engine->Forget(graph);
    training_engine->Forget(graph);
  };
  Registry registry({**store, flags.limits.max_trained_versions, forget}, metrics);
  GW_RETURN_IF_ERROR(Within(registry.Load(), "--data-dir ", flags.data_dir));
  GraphFolder folder(flags.graph_dir, registry, flags.limits.max_model_bytes);
  if (!flags.graph_dir.empty()) {
    GW_RETURN_IF_ERROR(folder.Start(std::chrono::duration<double>(flags.graph_dir_seconds)));
  }
  TapeStore tapes(flags.limits.max_tape_bytes, metrics);
  // More workers than cores, so that a few long calls do not hold up all the rest.
  Scheduler scheduler(2 * info.threads + 2, flags.limits.max_calls);
  const Backend backend{
      flags.limits, flags.engine.device, *engine, *training_engine, metrics, registry, tapes,
      scheduler};

  GW_ASSIGN_OR_RETURN(const MetricsEndpoint endpoint,
                      MetricsEndpoint::Start(flags.metrics_listen, metrics));
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> server,
                      RpcServer::Start(flags.listen, flags.polling_threads, backend));
  spdlog::info("gradwire-server {} ({}) on {}, {}, {} threads", kVersion, kCommit,
               flags.engine.device, info.simd_target, info.threads);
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
