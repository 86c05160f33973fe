#include "tests/client/support.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "onnx/checker.h"

namespace gradwire::client {
namespace {

// The child dies with this process, however that ends.
pid_t Spawn(std::vector<std::string> command, int error_output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot start " + command[0]);
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(error_output, STDERR_FILENO);
  execv(arguments[0], arguments.data());
  _exit(127);
}

int ExitCodeOf(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

class Server : public testing::Environment {
 public:
  const std::string& address() {
    if (process_ == 0) Start();
    if (address_.empty()) throw std::runtime_error("the server never said where it listens");
    return address_;
  }

  void TearDown() override {
    if (process_ == 0) return;
    kill(process_, SIGTERM);
    EXPECT_EQ(ExitCodeOf(process_), 0);
    if (log_copier_.joinable()) log_copier_.join();
    std::filesystem::remove_all(data_dir_);
    process_ = 0;
  }

 private:
  void Start() {
    data_dir_ = testing::TempDir() + "gradwire-client-test-XXXXXX";
    if (mkdtemp(data_dir_.data()) == nullptr) throw std::runtime_error("cannot make a folder");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
    std::ifstream log(absl::StrCat("/dev/fd/", ends[0]));
    setenv("no_grpc_proxy", "127.0.0.1", /*replace=*/1);
    process_ = Spawn({SERVER_BINARY, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0",
                      "--data-dir", data_dir_, "--max-tape-bytes", "1MiB"},
                     ends[1]);
    close(ends[0]);
    close(ends[1]);
    address_.clear();
    for (std::string line; address_.empty() && std::getline(log, line);) {
      std::cerr << line << '\n';
      const std::pair<std::string, std::string> parts = absl::StrSplit(line, "listening on ");
      address_ = parts.second.substr(0, parts.second.find(','));
    }
    log_copier_ = std::thread([log = std::move(log)]() mutable {
      for (std::string line; std::getline(log, line);) {
        if (!absl::StrContains(line, "Z info ")) std::cerr << line + '\n';
      }
    });
  }

  pid_t process_ = 0;
  std::string address_;
  std::string data_dir_;
  std::thread log_copier_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it has to come before gtest_main's main.
auto* const kServer = static_cast<Server*>(testing::AddGlobalTestEnvironment(new Server));

}  // namespace

const std::string& ServerAddress() { return kServer->address(); }

Client TestClient() { return Client(ServerAddress()).WithTimeout(std::chrono::minutes(2)); }

int RunProgram(std::vector<std::string> command) {
  return ExitCodeOf(Spawn(std::move(command), STDERR_FILENO));
}

std::string Put(const GraphBuilder& builder) {
  const std::string bytes = Ok(builder.Build());
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(bytes));
  onnx::checker::check_model(model);
  static int count = 0;
  return Ok(TestClient().Put(absl::StrCat("graph", ++count), bytes)).name;
}

void ExpectTensor(const Tensor& tensor, const Shape& shape, const Doubles& elements,
                  double tolerance) {
  EXPECT_EQ(tensor.shape(), shape);
  EXPECT_THAT(tensor.ToDoubles(), testing::Pointwise(testing::DoubleNear(tolerance), elements));
}

void ExpectError(const absl::Status& status, absl::StatusCode code, const std::string& text) {
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(text));
}

std::string Line(int offset, Location where) {
  return absl::StrCat(std::filesystem::path(where.file_name()).filename().string(), ":",
                      static_cast<int>(where.line()) + offset);
}

}  // namespace gradwire::client
