#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/rpc/build_info.h"

namespace gradwire::server {
namespace {

// gRPC and CivetWeb each give other forms a meaning, such as a bare port for every interface.
std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  const bool has_host = colon != std::string::npos && colon > 0 && address.find(',') > colon;
  const std::string digits = has_host ? address.substr(colon + 1) : "";
  int port = 0;
  const bool valid = std::ranges::all_of(digits, absl::ascii_isdigit) &&
                     absl::SimpleAtoi(digits, &port) && port <= 65535;
  return valid ? "" : absl::StrCat("expected HOST:PORT, but got '", address, "'");
}

// By the XDG Base Directory specification. Empty for a user without a home.
std::string DefaultDataDir() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started.
  const char* const data = std::getenv("XDG_DATA_HOME");
  const char* const home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (data != nullptr && data[0] == '/') return absl::StrCat(data, "/gradwire");
  return home != nullptr && home[0] == '/' ? absl::StrCat(home, "/.local/share/gradwire") : "";
}

void AddSize(CLI::App& app, const char* name, int64_t& bytes, const char* help,
             int64_t most = int64_t{1} << 50) {
  app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(int64_t{1}, most).description(""))
      ->type_name("SIZE");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.data_dir = DefaultDataDir()};
  Limits& limits = flags.limits;
  CLI::App app("Evaluates, differentiates and trains ONNX models over gRPC.", "gradwire-server");
  app.footer("A SIZE is a number of bytes, with an optional unit: 500MB, 4GiB.");
  app.option_defaults()->always_capture_default()->take_last();
  app.set_version_flag("--version", absl::StrCat(kVersion, " (", kCommit, ")"));

  app.add_option("--listen", flags.listen, "Where to serve gRPC; port 0 picks a free one")
      ->check(CheckAddress)
      ->type_name("HOST:PORT");
  app.add_option("--metrics-listen", flags.metrics_listen, "Where to serve /metrics over HTTP")
      ->check(CheckAddress)
      ->type_name("HOST:PORT");
  app.add_option("--data-dir", flags.data_dir, "The folder of the store, which is made if need be")
      ->required(flags.data_dir.empty())
      ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; })
      ->type_name("DIR");
  app.add_option("--graph-dir", flags.graph_dir,
                 "A folder of models to serve: NAME.onnx, or NAME/1/model.onnx")
      ->type_name("DIR");
  app.add_option("--graph-dir-seconds", flags.graph_dir_seconds, "Between scans of that folder")
      ->check(CLI::Range(0.01, 86400.0).description(""));
  app.add_option("--checkpoint-seconds", limits.checkpoint_seconds,
                 "Between the checkpoints of a long Train")
      ->check(CLI::Range(0.0, 1e9).description(""));
  app.add_option("--device", flags.devices.device,
                 "For graphs that choose none: cpu, npu-sim (a simulator), openvino or a --plugin")
      ->type_name("NAME");
  app.add_flag("--allow-float16", flags.allow_float16,
               "Let that device compute float32 in float16");
  app.add_option("--plugin", flags.devices.plugins, "Load a device; may be repeated")
      ->take_all()
      ->type_name("NAME[=LIBRARY]");
  app.add_option("--plugin-option", flags.devices.options, "An option of one; may be repeated")
      ->take_all()
      ->type_name("NAME:KEY=VALUE");
  app.add_option("--device-timeout", flags.devices.timeout_seconds,
                 "Seconds until a run on a plugin's device counts as hung")
      ->check(CLI::Range(0.01, 86400.0).description(""));
  app.add_option("--threads", flags.engine.threads, "Threads for one call; 0 for all usable cores")
      ->check(CLI::Range(0, 1024));
  app.add_option("--polling-threads", flags.polling_threads,
                 "Threads that take calls from the network and answer the small ones")
      ->check(CLI::Range(1, 256));
  app.add_option("--shutdown-grace", flags.shutdown_grace_seconds,
                 "Seconds that running calls get to finish after SIGTERM or SIGINT")
      ->check(CLI::Range(0, 86400));
  app.add_option("--log-level", flags.log_level, "The least that is logged; debug logs every call")
      ->check(CLI::IsMember({"debug", "info", "error"}));

  app.option_defaults()->group("Limits");
  AddSize(app, "--max-message-bytes", limits.max_message_bytes,
          "One request, or one reply of Evaluate or Gradient", kProtobufMaxBytes);
  AddSize(app, "--max-model-bytes", limits.max_model_bytes,
          "One uploaded model, with its external data");
  AddSize(app, "--max-train-data-bytes", limits.max_train_data_bytes,
          "The chunks that one StreamTrain gathers");
  AddSize(app, "--train-memory-bytes", limits.train_memory_bytes,
          "Of those chunks in memory; the rest wait on disk");
  AddSize(app, "--max-call-bytes", limits.max_call_bytes,
          "Working memory of one evaluation, gradient or training step");
  AddSize(app, "--max-tape-bytes", limits.max_tape_bytes, "All kept tapes together");
  AddSize(app, "--plan-cache-bytes", flags.engine.plan_cache_bytes, "Compiled plans kept");
  app.add_option("--max-calls", limits.max_calls, "Calls of each kind running or waiting")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--max-trained-versions", limits.max_trained_versions,
                 "Versions kept for each graph, besides uploaded, labelled and in-use ones")
      ->check(CLI::Range(1, 10'000));
  app.add_option("--max-loop-trips", limits.max_loop_trips,
                 "Trips of all the loops in one evaluation, gradient or training step")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 50).description(""));
  app.add_option("--max-tape-seconds", limits.max_tape_seconds,
                 "The longest time to live of a kept tape")
      ->check(CLI::Range(1, 10'000'000));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  flags.engine.max_call_bytes = limits.max_call_bytes;
  flags.engine.max_loop_trips = limits.max_loop_trips;
  return flags;
}

}  // namespace gradwire::server
