// The table of RPCs. To add one, declare it in the proto, write a handler and give it a row.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/scheduling/scheduler.h"

namespace google::protobuf {
class MethodDescriptor;
}

namespace gradwire::server {

class Call;

struct Method {
  enum class Start : uint8_t {
    kInLane,
    // A small request is first tried on the polling thread, under CallOptions::only_if_quick. If
    // the handler fails with IsNotQuick, it runs again from the start in its lane. For unary RPCs.
    kAtOnce,
  };

  const google::protobuf::MethodDescriptor* descriptor;
  absl::Status (*handler)(Call&);
  Lane lane;
  Start start = Start::kInLane;
};

// Every method of every service.
absl::Span<const Method> Methods();
// Their labels in metrics, in the same order.
std::vector<std::string> MethodNames();

}  // namespace gradwire::server
