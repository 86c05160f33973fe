#include "server/rpc/call.h"

#include <spdlog/spdlog.h>

#include <exception>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

absl::Status WorkerRequired() { return absl::UnavailableError("the call needs a worker"); }

}  // namespace

absl::Status Call::RequireWorker() const {
  return options_.only_if_quick ? WorkerRequired() : absl::OkStatus();
}

bool Call::NeedsWorker(const absl::Status& outcome) {
  return !outcome.ok() && (IsNotQuick(outcome) || outcome == WorkerRequired());
}

absl::StatusOr<ServedGraph*> Call::UseGraph(const std::string& name) {
  graph_name_ = name;
  GW_ASSIGN_OR_RETURN(graph_, backend_.registry.Find(name));
  return graph_.get();
}

absl::StatusOr<VersionPtr> Call::Pin(const std::string& name, Selector selector) {
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, UseGraph(name));
  absl::StatusOr<VersionPtr> version = graph->Pin(selector, /*quickly=*/true);
  if (version.ok() || options_.only_if_quick) return version;
  LendPlace();
  return graph->Pin(selector);
}

const Engines::Pair& Call::UseEngines() {
  const Engines& engines = backend_.engines;
  const bool has_choice = graph_ != nullptr && !engines.plugins().empty();
  const Engines::Pair& pair = engines.For(has_choice ? graph_->device() : v1::DeviceChoice());
  if (pair.plugin != nullptr && !options_.only_if_quick) LendPlace();
  return pair;
}

absl::StatusOr<Engine*> Call::AdmitToEngine() {
  const Engines::Pair& pair = UseEngines();
  if (pair.plugin != nullptr && loan_ != nullptr && loan_->IsMostlyLent()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("device '", pair.plugin->name(),
                     "' is busy: calls that wait for devices already take half of --max-calls"));
  }
  return pair.serving.get();
}

void Call::LendPlace() {
  if (loan_ == nullptr) loan_ = backend_.scheduler.Lend(method_.lane);
}

void Call::MarkArrival() {
  arrival_ = std::chrono::steady_clock::now();
  graph_name_.clear();
  graph_.reset();
  note_.clear();
}

std::chrono::duration<double> Call::elapsed() const {
  return std::chrono::steady_clock::now() - arrival_;
}

absl::Status Call::RunHandler(CallOptions options) {
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled while queued");
  options_ = std::move(options);
  const absl::Cleanup end_loan = [this] { loan_.reset(); };
  try {
    return method_.handler(*this);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the server is out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

absl::Status Call::Conclude(const absl::Status& outcome) {
  const double seconds = elapsed().count();
  GraphMetrics& metrics =
      graph_ != nullptr && !graph_->deleted() ? graph_->metrics() : backend_.metrics.no_graph();
  metrics.RecordCall(&method_ - Methods().data(), outcome.code(), seconds);

  spdlog::level::level_enum level = spdlog::level::info;
  if (outcome.ok() && note_.empty()) level = spdlog::level::debug;
  if (absl::IsInternal(outcome) || absl::IsDataLoss(outcome)) level = spdlog::level::err;
  if (outcome.ok() && !spdlog::should_log(level)) return outcome;

  std::string text = outcome.ok() ? note_ : std::string(outcome.message());
  if (!graph_name_.empty()) {
    text = absl::StrCat("graph '", graph_name_, text.empty() ? "'" : "': ", text);
  }
  text = StatusMessage(text);
  spdlog::log(level, "{} {} {:.3f} ms{}{}", method_.descriptor->name(),
              absl::StatusCodeToString(outcome.code()), seconds * 1e3, text.empty() ? "" : ": ",
              LogLine(text));
  return {outcome.code(), text};
}

}  // namespace gradwire::server
