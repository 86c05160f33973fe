#include "server/app/serve.h"

#include <algorithm>
#include <exception>
#include <optional>

#include "engine/cpu/allowance.h"
#include "engine/tensor/status.h"
#include "server/access/address.h"
#include "server/app/memory_return.h"
#include "server/folder/graph_folder.h"
#include "server/folder/publisher.h"
#include "server/metrics/metrics_endpoint.h"
#include "server/rpc/build_info.h"
#include "server/rpc/methods.h"
#include "server/rpc/rpc_server.h"
#include "server/scheduling/periodic.h"

namespace gradwire::server {
namespace {

absl::Status CheckWhoCanCall(const Flags& flags) {
  const bool has_tokens = !flags.token_file.empty() || flags.make_token;
  if (IsLocal(flags.listen)) return absl::OkStatus();
  if (has_tokens && flags.tls.certificate.empty()) {
    LogWarning("without --tls-cert, tokens and tensors cross the network in the clear");
  }
  if (has_tokens || !flags.tls.client_ca.empty() || flags.allow_unauthenticated) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "--listen ", flags.listen,
      " is not loopback, so anyone who can reach it could read, change and delete graphs: give "
      "--token-file, --make-token or --tls-client-ca, or else --allow-unauthenticated"));
}

// Null if callers need none.
absl::StatusOr<std::unique_ptr<Tokens>> OpenTokens(const Flags& flags) {
  std::filesystem::path file = flags.token_file;
  if (file.empty() && !flags.make_token) return nullptr;
  if (file.empty()) {
    file = std::filesystem::absolute(flags.data_dir) / "tokens";
    GW_RETURN_IF_ERROR(Within(Tokens::MakeFile(file), "--make-token: ", file.string()));
    LogInfo(
        "calls need a token; to read the admin's, run this where the server runs (for a "
        "container, after `docker exec NAME`): cut -d ' ' -f 2 ",
        file.string());
  }
  absl::StatusOr<std::unique_ptr<Tokens>> tokens = Tokens::Open(file);
  GW_RETURN_IF_ERROR(Within(tokens.status(), "--token-file ", file.string()));
  return tokens;
}

absl::StatusOr<std::unique_ptr<Engines>> StartEngines(const Flags& flags) {
  Engines::Options options{flags.engine};
  GW_ASSIGN_OR_RETURN(options.plugins, ReadPluginFlags(flags.devices));
  options.default_choice.set_device(flags.devices.device);
  options.default_choice.set_allow_float16(flags.allow_float16);
  return Engines::Create(options);
}

Metrics::Sources SourcesOf(const Engines& engines, const Scheduler& scheduler) {
  Metrics::Sources sources{.plan_cache = [&] { return engines.plan_cache_stats(); },
                           .load = [&] { return scheduler.load(); },
                           .build = {{"commit", kCommit},
                                     {"simd_target", engines.cpu_info().simd_target},
                                     {"version", kVersion}}};
  for (const std::unique_ptr<Plugin>& plugin : engines.plugins()) {
    sources.plugins.push_back(plugin.get());
  }
  return sources;
}

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const Flags& flags, Metrics& metrics) {
  if (flags.read_only) return Store::None();
  absl::StatusOr<std::unique_ptr<Store>> store = Store::Open(
      flags.data_dir, [&](double seconds, bool ok) { metrics.RecordCommit(seconds, ok); });
  GW_RETURN_IF_ERROR(Within(store.status(), "--data-dir ", flags.data_dir));
  return store;
}

void LogWhatItHas(const Flags& flags, const Engines& engines, const Registry& registry) {
  const EngineInfo info = engines.cpu_info();
  LogInfo("gradwire-server ", kVersion, " (", kCommit, ") on ", flags.devices.device, ", ",
          info.simd_target, ", ", info.threads, " threads, ", flags.limits.memory_bytes >> 20,
          " MiB of memory");
  for (const std::unique_ptr<Plugin>& plugin : engines.plugins()) {
    LogInfo("device ", plugin->name(), ": ", plugin->traits().description);
  }
  const Registry::Graphs graphs = registry.All();
  LogInfo(graphs.size(), " graphs in ", flags.read_only ? flags.graph_dir : flags.data_dir);
  for (const auto& [name, graph] : graphs) {
    const v1::DeviceChoice choice = graph->device();
    if (choice.device().empty() || engines.Check(choice).ok()) continue;
    LogWarning("graph '", name, "' runs on ", engines.For({}).choice.device(), ", as its device ",
               choice.device(), " is not loaded");
  }
}

absl::Status Run(const Flags& flags, const CrewSource& crews) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  // A limit on the size of files then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  GW_RETURN_IF_ERROR(CheckWhoCanCall(flags));
  GW_ASSIGN_OR_RETURN(const Tls tls, ReadTlsFiles(flags.tls));
  MemoryBudget::Get().set_limit(flags.limits.memory_bytes);

  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Engines> engines, StartEngines(flags));
  Scheduler scheduler(std::max(engines->cpu_info().threads, cpu::UsableCores()),
                      flags.limits.max_calls);
  Metrics metrics(MethodNames(), SourcesOf(*engines, scheduler));
  GW_ASSIGN_OR_RETURN(const MetricsEndpoint endpoint,
                      MetricsEndpoint::Start(flags.metrics_listen, metrics));
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, OpenStore(flags, metrics));
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Tokens> tokens, OpenTokens(flags));
  const auto forget = [&](const Graph& graph) { engines->Forget(graph); };
  Registry registry({*store, flags.limits.max_trained_versions, forget}, metrics);
  if (!flags.read_only) GW_RETURN_IF_ERROR(Within(registry.Load(), "--data-dir ", flags.data_dir));

  const std::chrono::duration<double> interval(flags.graph_dir_seconds);
  GraphFolder folder({flags.graph_dir, flags.limits.max_model_bytes, flags.read_only}, registry,
                     metrics);
  if (!flags.graph_dir.empty()) GW_RETURN_IF_ERROR(folder.Start(interval));
  Publisher publisher(flags.publish_dir, registry, metrics);
  if (!flags.publish_dir.empty()) GW_RETURN_IF_ERROR(publisher.Start(interval));
  TapeStore tapes(flags.limits.max_tape_bytes, metrics);
  MemoryReturn memory;
  const std::jthread memory_upkeep =
      Periodically(std::chrono::seconds(2), [&](const auto& /*stop*/) { memory.Tick(); });
  std::jthread token_upkeep;
  if (tokens != nullptr) {
    token_upkeep =
        Periodically(std::chrono::seconds(1), [&](const auto& /*stop*/) { tokens->Refresh(); });
  }

  const Backend backend{flags.limits, *engines,     metrics,         registry, tapes,
                        scheduler,    tokens.get(), flags.read_only, crews};
  GW_ASSIGN_OR_RETURN(
      const std::unique_ptr<RpcServer> server,
      RpcServer::Start({flags.listen, tls, flags.polling_threads, flags.connection_seconds},
                       backend));
  endpoint.SetReady(true);
  LogWhatItHas(flags, *engines, registry);
  LogInfo("listening on ", WithPort(flags.listen, server->port()), ", metrics on ",
          WithPort(flags.metrics_listen, endpoint.port()));

  int signal = 0;
  sigwait(&stop_signals, &signal);
  endpoint.SetReady(false);
  LogInfo("shutting down on ", signal == SIGINT ? "SIGINT" : "SIGTERM");
  scheduler.Drain(std::chrono::seconds(flags.shutdown_grace_seconds));
  return absl::OkStatus();
}

}  // namespace

sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int Serve(const Flags& flags, const CrewSource& crews) {
  StartLog(flags.log_level, flags.log_format);
  absl::Status status;
  try {
    for (const std::string& name : flags.unknown_variables) {
      LogWarning("the variable ", name, " is no setting of the server; see --help");
    }
    status = flags.probe ? MetricsEndpoint::CheckReady(flags.metrics_listen) : Run(flags, crews);
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (!status.ok()) Log(LogLevel::kError, status.message());
  return status.ok() ? 0 : 1;
}

}  // namespace gradwire::server
