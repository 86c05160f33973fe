// The floor for a server's latency: gRPC's fastest API, doing nothing.
#pragma once

#include <sys/types.h>

#include <string>

namespace gradwire::bench {

// Answers every Evaluate, unparsed, with an empty message, on its one completion-queue thread. It
// runs in a child process, as a real server would, so create it before anything else uses gRPC.
class EmptyServer {
 public:
  EmptyServer();
  EmptyServer(const EmptyServer&) = delete;
  EmptyServer& operator=(const EmptyServer&) = delete;
  ~EmptyServer();

  const std::string& address() const { return address_; }

 private:
  pid_t child_;
  std::string address_;
};

}  // namespace gradwire::bench
