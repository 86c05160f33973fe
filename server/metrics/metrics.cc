#include "server/metrics/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace gradwire::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

void AddSeries(MetricFamily& family, ClientMetric series, std::vector<ClientMetric::Label> labels) {
  series.label = std::move(labels);
  family.metric.push_back(std::move(series));
}

MetricFamily Unlabelled(const char* name, const char* help, MetricType type, int64_t value) {
  ClientMetric series;
  series.counter.value = series.gauge.value = static_cast<double>(value);
  return {name, help, type, {series}};
}

std::vector<MetricFamily> DeviceFamilies(const std::vector<const Plugin*>& plugins) {
  using enum MetricType;
  using Counters = DeviceCounters;
  const auto family = [&](const char* name, const char* help, MetricType type, auto counter) {
    MetricFamily result{absl::StrCat("gradwire_device_", name), help, type};
    for (const Plugin* plugin : plugins) {
      ClientMetric series;
      series.counter.value = series.gauge.value =
          static_cast<double>((plugin->counters().*counter).load());
      AddSeries(result, series, {{"device", plugin->name()}});
    }
    return result;
  };
  if (plugins.empty()) return {};
  return {
      family("launches_total", "Programs run.", Counter, &Counters::launches),
      family("run_seconds_total", "Time spent running them.", Counter, &Counters::run_seconds),
      family("compiles_total", "Programs compiled.", Counter, &Counters::compiles),
      family("compile_seconds_total", "Time spent compiling them.", Counter,
             &Counters::compile_seconds),
      family("in_bytes_total", "Copied to the device.", Counter, &Counters::bytes_in),
      family("out_bytes_total", "Copied from the device.", Counter, &Counters::bytes_out),
      family("memory_bytes", "Size of the buffers on the device.", Gauge, &Counters::memory_bytes),
      family("errors_total", "Uses that failed or got no answer.", Counter, &Counters::errors),
      family("cpu_fallbacks_total", "Pieces of its programs run on the CPU.", Counter,
             &Counters::cpu_fallbacks),
  };
}

}  // namespace

Metrics::Metrics(std::vector<std::string> methods, std::function<PlanCacheStats()> plan_cache,
                 std::vector<const Plugin*> plugins)
    : methods_(std::move(methods)),
      plan_cache_(std::move(plan_cache)),
      plugins_(std::move(plugins)),
      no_graph_(methods_.size()) {}

std::shared_ptr<GraphMetrics> Metrics::AddGraph(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return graphs_[name] = std::make_shared<GraphMetrics>(methods_.size());
}

void Metrics::RemoveGraph(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  graphs_.erase(name);
}

void Metrics::RecordTapes(int64_t count, int64_t bytes) {
  tapes_ = count;
  tape_bytes_ = bytes;
}

std::string Metrics::Render() const {
  using enum MetricType;
  MetricFamily requests{"gradwire_requests_total", "Calls finished.", Counter};
  MetricFamily seconds{"gradwire_request_duration_seconds",
                       "Time from a call's arrival until its reply is ready to send.", Histogram};
  MetricFamily steps{"gradwire_training_steps_total", "Optimiser steps taken.", Counter};
  MetricFamily loss{"gradwire_training_loss", "Mean loss of the latest epoch, so far.", Gauge};
  MetricFamily version{"gradwire_latest_version", "Number of the latest version.", Gauge};

  // Series that have counted nothing are left out: most pairs of method and code never occur.
  const auto add_calls = [&](const std::string& name, const GraphMetrics& graph) {
    for (size_t method = 0; method < methods_.size(); ++method) {
      const GraphMetrics::MethodSeries& series = graph.methods_[method];
      ClientMetric histogram = series.seconds.Collect();
      if (histogram.histogram.sample_count == 0) continue;
      AddSeries(seconds, std::move(histogram), {{"graph", name}, {"method", methods_[method]}});
      for (size_t code = 0; code < series.requests.size(); ++code) {
        if (series.requests[code].Value() == 0) continue;
        AddSeries(requests, series.requests[code].Collect(),
                  {{"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))},
                   {"graph", name},
                   {"method", methods_[method]}});
      }
    }
  };

  std::unique_lock lock(mutex_);
  const auto graphs = graphs_;
  lock.unlock();

  add_calls("", no_graph_);
  for (const auto& [name, graph] : graphs) {
    add_calls(name, *graph);
    AddSeries(version, graph->latest_version_.Collect(), {{"graph", name}});
    AddSeries(steps, graph->training_steps_.Collect(), {{"graph", name}});
    if (graph->training_steps_.Value() > 0) {
      AddSeries(loss, graph->training_loss_.Collect(), {{"graph", name}});
    }
  }

  const PlanCacheStats cache = plan_cache_();
  std::vector<MetricFamily> families = {
      std::move(requests),
      std::move(seconds),
      std::move(steps),
      std::move(loss),
      std::move(version),
      Unlabelled("gradwire_graphs", "Graphs held.", Gauge, std::ssize(graphs)),
      Unlabelled("gradwire_tapes", "Tapes kept.", Gauge, tapes_),
      Unlabelled("gradwire_tape_bytes", "Size of the tapes kept.", Gauge, tape_bytes_),
      Unlabelled("gradwire_plan_cache_hits_total", "Plans found in the cache.", Counter,
                 cache.hits),
      Unlabelled("gradwire_plan_cache_misses_total", "Plans compiled.", Counter, cache.misses),
      Unlabelled("gradwire_plan_cache_entries", "Plans in the cache.", Gauge, cache.entries),
      Unlabelled("gradwire_plan_cache_bytes", "Size of the plans in the cache.", Gauge,
                 cache.bytes),
  };
  families.append_range(DeviceFamilies(plugins_));
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace gradwire::server
