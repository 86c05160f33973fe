// What the handlers work with.
#pragma once

#include <cstdint>
#include <limits>

#include "engine/runtime/engine.h"
#include "server/access/tokens.h"
#include "server/graphs/registry.h"
#include "server/graphs/tape_store.h"
#include "server/metrics/metrics.h"
#include "server/scheduling/crew_source.h"
#include "server/scheduling/engines.h"
#include "server/scheduling/scheduler.h"

namespace gradwire::server {

// The most that protobuf can parse or write: a message of ours, or an ONNX model.
inline constexpr int64_t kProtobufMaxBytes = std::numeric_limits<int32_t>::max();

// The Limits message of gradwire.proto says what each one covers.
struct Limits {
  int64_t max_message_bytes = kProtobufMaxBytes;
  int64_t max_model_bytes = int64_t{32} << 30;
  int64_t max_train_data_bytes = int64_t{256} << 30;
  int64_t max_call_bytes = EngineOptions().max_call_bytes;
  int64_t max_calls = 1024;
  int64_t max_trained_versions = 16;
  int64_t max_loop_trips = EngineOptions().max_loop_trips;
  int64_t max_tape_bytes = int64_t{4} << 30;
  int64_t max_tape_seconds = 3600;
  int64_t memory_bytes = 0;

  // No call fails on these.
  int64_t train_memory_bytes = int64_t{1} << 30;  // Of gathered chunks. The rest wait on disk.
  double checkpoint_seconds = 60;
};

struct Backend {
  Limits limits;
  const Engines& engines;
  Metrics& metrics;
  Registry& registry;
  TapeStore& tapes;
  Scheduler& scheduler;
  const Tokens* tokens;  // Null if callers need none.
  bool is_replica;
  CrewSource crews;

  // No call comes before the server has started, so this turns false only at shutdown.
  bool is_ready() const { return !scheduler.draining().stop_requested(); }
};

}  // namespace gradwire::server
