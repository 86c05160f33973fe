// Sends one request over and over, and times it.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/generic/generic_stub.h>

#include <string>
#include <vector>

namespace gradwire::bench {

// The request is serialised once and replies are not parsed, so the client costs the same whichever
// server it calls. Its methods throw if a call fails.
class LoadClient {
 public:
  LoadClient(const std::string& address, const std::string& method,
             const google::protobuf::MessageLite& request);

  // Makes one call, and parses its reply.
  void Call(google::protobuf::MessageLite& response);
  // The microseconds of each of `count` calls, made one after another.
  std::vector<double> Latencies(int count);
  // Likewise for requests over one open stream, of a method that takes a stream of them.
  std::vector<double> StreamLatencies(int count);
  double CallsPerSecond(int count, int in_flight);

 private:
  struct Pending;

  void Start();
  // Waits for any call to end, and returns its reply.
  grpc::ByteBuffer Finish();

  grpc::GenericStub stub_;
  std::string path_;
  grpc::ByteBuffer request_;
  grpc::CompletionQueue queue_;
};

}  // namespace gradwire::bench
