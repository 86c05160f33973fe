#include "tests/bench/wire/load_client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <chrono>
#include <memory>
#include <stdexcept>

namespace gradwire::bench {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

struct LoadClient::Pending {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

LoadClient::LoadClient(const std::string& address, const std::string& method,
                       const google::protobuf::MessageLite& request)
    : stub_(Connect(address)), path_("/gradwire.v1.Gradwire/" + method) {
  const grpc::Slice bytes(request.SerializeAsString());
  request_ = grpc::ByteBuffer(&bytes, 1);
}

void LoadClient::Call(google::protobuf::MessageLite& response) {
  Start();
  grpc::ByteBuffer reply = Finish();
  grpc::ProtoBufferReader reader(&reply);
  if (!response.ParseFromZeroCopyStream(&reader)) throw std::runtime_error(path_ + ": bad reply");
}

std::vector<double> LoadClient::Latencies(int count) {
  std::vector<double> microseconds(count);
  for (double& latency : microseconds) {
    const Clock::time_point start = Clock::now();
    Start();
    Finish();
    latency = SecondsSince(start) * 1e6;
  }
  return microseconds;
}

std::vector<double> LoadClient::StreamLatencies(int count) {
  const auto await = [&](int operations) {
    void* tag = nullptr;
    bool ok = false;
    for (int i = 0; i < operations; ++i) {
      if (!queue_.Next(&tag, &ok) || !ok)
        throw std::runtime_error(path_ + ": the stream broke off");
    }
  };
  Pending call;
  const auto stream = stub_.PrepareCall(&call.context, path_, &queue_);
  stream->StartCall(&call);
  await(1);
  std::vector<double> microseconds(count);
  for (double& latency : microseconds) {
    const Clock::time_point start = Clock::now();
    stream->Write(request_, &call);
    stream->Read(&call.reply, &call);
    await(2);
    latency = SecondsSince(start) * 1e6;
  }
  stream->WritesDone(&call);
  stream->Finish(&call.status, &call);
  await(2);
  return microseconds;
}

double LoadClient::CallsPerSecond(int count, int in_flight) {
  const Clock::time_point start = Clock::now();
  for (int started = 0, finished = 0; finished < count; ++finished) {
    for (; started < count && started - finished < in_flight; ++started) Start();
    Finish();
  }
  return count / SecondsSince(start);
}

void LoadClient::Start() {
  auto* call = new Pending;
  call->reader = stub_.PrepareUnaryCall(&call->context, path_, request_, &queue_);
  call->reader->StartCall();
  call->reader->Finish(&call->reply, &call->status, call);
}

grpc::ByteBuffer LoadClient::Finish() {
  void* tag = nullptr;
  bool ok = false;
  queue_.Next(&tag, &ok);
  const std::unique_ptr<Pending> call(static_cast<Pending*>(tag));
  if (!call->status.ok()) throw std::runtime_error(path_ + ": " + call->status.error_message());
  return call->reply;
}

}  // namespace gradwire::bench
