#include "tests/bench/wire/empty_server.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "absl/synchronization/mutex.h"
#include "gradwire/v1/gradwire.pb.h"
#include "server/rpc/raw_service.h"

namespace gradwire::bench {
namespace {

struct EmptyCall {
  grpc::ServerContext context;
  grpc::ByteBuffer request;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  bool answered = false;
};

}  // namespace

void ServeNothing() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // As the real one does.
  const auto& descriptor = *v1::Tensor::descriptor()->file()->service(0);
  const auto& evaluate = *descriptor.FindMethodByName("Evaluate");
  server::RawService service(descriptor);
  const grpc::Slice nothing;
  const grpc::ByteBuffer reply(&nothing, 1);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (server == nullptr || write(STDOUT_FILENO, &port, sizeof port) != sizeof port) _exit(1);

  const auto listen = [&] {
    auto* call = new EmptyCall;
    service.Await(evaluate, call->context, call->request, call->stream, *queue, call);
  };
  for (int i = 0; i < 64; ++i) listen();
  void* tag = nullptr;
  bool ok = false;
  while (queue->Next(&tag, &ok)) {
    auto* call = static_cast<EmptyCall*>(tag);
    if (call->answered) {
      delete call;
      continue;
    }
    call->answered = true;
    call->stream.WriteAndFinish(reply, {}, grpc::Status::OK, call);
    listen();
  }
  _exit(1);
}

EmptyServer::EmptyServer() {
  int ends[2];
  if (pipe(ends) != 0) throw std::runtime_error("cannot make a pipe");
  child_ = fork();
  if (child_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execl("/proc/self/exe", "gradwire-wire-bench", "--serve_nothing", nullptr);
    _exit(1);
  }
  close(ends[1]);
  int port = 0;
  const bool started = read(ends[0], &port, sizeof port) == sizeof port;
  close(ends[0]);
  if (!started) throw std::runtime_error("the empty server did not start");
  address_ = "127.0.0.1:" + std::to_string(port);
}

EmptyServer::~EmptyServer() {
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

}  // namespace gradwire::bench
