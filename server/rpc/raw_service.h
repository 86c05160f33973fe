// A gRPC service whose messages are left as bytes.
#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/service_type.h>

#include <deque>
#include <string>

namespace gradwire::server {

// What gRPC's code generator writes for raw asynchronous methods, made from the descriptor. One
// class of call then serves every RPC, and we choose where and how each message is parsed.
class RawService : public grpc::Service {
 public:
  explicit RawService(const google::protobuf::ServiceDescriptor& service) {
    using grpc::internal::RpcMethod;
    for (int i = 0; i < service.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *service.method(i);
      paths_.push_back("/" + service.full_name() + "/" + method.name());
      // To a server, the type says only whether a call comes with its one request.
      const auto type =
          method.client_streaming() ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC;
      AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(), type, nullptr));
      MarkMethodRaw(i);
    }
  }

  // Posts `tag` when a call of `method` arrives. Unless its client streams, `request` is then set.
  void Await(const google::protobuf::MethodDescriptor& method, grpc::ServerContext& context,
             grpc::ByteBuffer& request, grpc::GenericServerAsyncReaderWriter& stream,
             grpc::ServerCompletionQueue& queue, void* tag) {
    if (method.client_streaming()) {
      RequestAsyncBidiStreaming(method.index(), &context, &stream, &queue, &queue, tag);
    } else {
      RequestAsyncUnary(method.index(), &context, &request, &stream, &queue, &queue, tag);
    }
  }

 private:
  std::deque<std::string> paths_;  // gRPC keeps pointers into these.
};

}  // namespace gradwire::server
