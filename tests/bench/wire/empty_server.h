// The floor for a server's latency: gRPC's fastest API, doing nothing.
#pragma once

#include <sys/types.h>

#include <string>

namespace gradwire::bench {

// Answers every Evaluate, unparsed, with an empty message, on one completion-queue thread. Writes
// its port to standard output, as a binary int, and serves until it is killed.
[[noreturn]] void ServeNothing();

// A child process that runs this program afresh with --serve_nothing. A mere fork would keep the
// client's address layout, which no real server has, and which makes calls on a shared core faster.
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
