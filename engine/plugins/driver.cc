#include "engine/plugins/driver.h"

#include <dlfcn.h>

#include <bit>
#include <chrono>
#include <ranges>

#include "absl/functional/function_ref.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

enum class MayDecline : bool { kNo, kYes };

absl::Status Checked(const char* action, absl::FunctionRef<GwStatus(GwError*)> call,
                     MayDecline may_decline = MayDecline::kNo) {
  char message[1024] = {};
  GwError error{sizeof(GwError), message, sizeof(message) - 1};
  const GwStatus status = call(&error);
  const char* const reason = message[0] != '\0' ? message : "it gave no reason";
  if (status == GW_OK) return absl::OkStatus();
  if (status == GW_UNSUPPORTED && may_decline == MayDecline::kYes)
    return absl::UnimplementedError(reason);
  return {status == GW_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                     : absl::StatusCode::kInternal,
          absl::StrCat("it failed to ", action, ": ", reason)};
}

class Stopwatch {
 public:
  explicit Stopwatch(std::atomic<double>& total) : total_(total) {}
  ~Stopwatch() {
    total_ += DeviceThread::Seconds(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::atomic<double>& total_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <typename Range, typename Pointer>
auto PointersTo(const Range& range, Pointer pointer) {
  return range | std::views::transform(pointer) | std::ranges::to<std::vector>();
}

const char* TextOf(const std::string& text) { return text.c_str(); }

absl::Status WithProgram(const DeviceProgram& program,
                         absl::FunctionRef<absl::Status(const GwProgram*)> use) {
  std::vector<GwTensorType> types;
  for (const std::vector<TensorType>* side : {&program.inputs, &program.outputs}) {
    for (const TensorType& type : *side) {
      types.push_back({sizeof(GwTensorType), static_cast<int32_t>(type.dtype), type.shape.size(),
                       type.shape.data(), static_cast<size_t>(type.bytes())});
    }
  }
  const auto pointers = PointersTo(types, [](const GwTensorType& type) { return &type; });
  const auto operators = PointersTo(program.operators, TextOf);
  const GwProgram view{sizeof(GwProgram),
                       program.onnx.data(),
                       program.onnx.size(),
                       operators.size(),
                       operators.data(),
                       program.inputs.size(),
                       pointers.data(),
                       program.outputs.size(),
                       pointers.data() + program.inputs.size(),
                       program.allow_float16 ? 1 : 0};
  return use(&view);
}

}  // namespace

absl::Status Driver::Open() {
  GW_RETURN_IF_ERROR(FindApi());
  const auto keys = PointersTo(std::views::keys(config_.options), TextOf);
  const auto values = PointersTo(std::views::values(config_.options), TextOf);
  const GwOptions options{sizeof(GwOptions), keys.size(), keys.data(), values.data()};
  GwDevice* device = nullptr;
  GW_RETURN_IF_ERROR(
      Checked("open", [&](GwError* error) { return api_->open(&options, &device, error); }));
  device_ = device;
  return Describe();
}

absl::Status Driver::FindApi() {
  // Without a folder, the name would be looked for among the system's libraries.
  void* const library =
      dlopen(std::filesystem::absolute(config_.library).c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (library == nullptr) return InvalidArgument("cannot load it: ", dlerror());
  const auto get = reinterpret_cast<decltype(&GwGetPluginApi)>(dlsym(library, "GwGetPluginApi"));
  const GwPluginApi* const api = get != nullptr ? get() : nullptr;
  if (api == nullptr)
    return InvalidArgument("its library has no GwGetPluginApi, or that gave NULL");
  if (api->abi != GW_PLUGIN_ABI) {
    return InvalidArgument("it is for plugin ABI ", api->abi, ", and this is ABI ", GW_PLUGIN_ABI);
  }
  if (api->struct_size < sizeof(GwPluginApi)) {
    return InvalidArgument("its table has ", api->struct_size, " bytes, and must have at least ",
                           sizeof(GwPluginApi));
  }
#define GW_REQUIRE(function) \
  if (api->function == nullptr) return InvalidArgument("its table has no `" #function "`")
  GW_REQUIRE(open);
  GW_REQUIRE(close);
  GW_REQUIRE(describe);
  GW_REQUIRE(takes);
  GW_REQUIRE(compile);
  GW_REQUIRE(release_executable);
  GW_REQUIRE(allocate);
  GW_REQUIRE(release_buffer);
  GW_REQUIRE(copy_in);
  GW_REQUIRE(copy_out);
  GW_REQUIRE(launch);
  GW_REQUIRE(wait);
#undef GW_REQUIRE
  api_ = api;
  return absl::OkStatus();
}

absl::Status Driver::Describe() {
  constexpr uint64_t kLargest = uint64_t{1} << 60;
  GwDeviceInfo info{sizeof(GwDeviceInfo)};
  api_->describe(device_, &info);
  if (!std::has_single_bit(info.alignment) || info.alignment > kLargest) {
    return InvalidArgument("its alignment is ", info.alignment, ", which is not a power of two");
  }
  if (info.dtypes == 0) return InvalidArgument("it has no dtypes");
  traits_ = {info.description != nullptr ? info.description : "",
             info.dtypes,
             static_cast<int64_t>(info.alignment),
             static_cast<int64_t>(std::min(info.memory_bytes, kLargest)),
             info.max_operations,
             (info.flags & GW_WANTS_CONSTANT_WEIGHTS) != 0};
  return absl::OkStatus();
}

void Driver::Close() {
  if (device_ != nullptr) api_->close(std::exchange(device_, nullptr));
}

template <typename Object, typename Release>
std::shared_ptr<Object> Driver::Own(Object* object, Release release) {
  return {object, [self = shared_from_this(), release](Object* owned) {
            const auto job = [self, release, owned](const std::stop_token& /*abandoned*/) {
              if (self->device_ != nullptr) release(*self, owned);
              return absl::OkStatus();
            };
            self->thread_->Post(job, self->config_.timeout);
          }};
}

absl::Status Driver::Takes(const DeviceProgram& program) {
  return WithProgram(program, [&](const GwProgram* view) {
    return Checked(
        "consider an operation", [&](GwError* error) { return api_->takes(device_, view, error); },
        MayDecline::kYes);
  });
}

absl::StatusOr<Executable> Driver::Compile(const DeviceProgram& program) {
  const Stopwatch stopwatch(counters_.compile_seconds);
  ++counters_.compiles;
  GwExecutable* executable = nullptr;
  GW_RETURN_IF_ERROR(WithProgram(program, [&](const GwProgram* view) {
    return Checked(
        "compile", [&](GwError* error) { return api_->compile(device_, view, &executable, error); },
        MayDecline::kYes);
  }));
  return Own(executable, [](Driver& self, GwExecutable* owned) {
    self.api_->release_executable(self.device_, owned);
  });
}

absl::StatusOr<DeviceBuffer> Driver::Allocate(int64_t bytes) {
  bytes = RoundUp(bytes, traits_.alignment);
  if (traits_.memory_bytes != 0 && counters_.memory_bytes + bytes > traits_.memory_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it has no room for ", bytes, " bytes: ", counters_.memory_bytes.load(),
                     " of its ", traits_.memory_bytes, " are in use"));
  }
  GwBuffer* buffer = nullptr;
  GW_RETURN_IF_ERROR(Checked(
      "allocate", [&](GwError* error) { return api_->allocate(device_, bytes, &buffer, error); }));
  counters_.memory_bytes += bytes;
  return Own(buffer, [bytes](Driver& self, GwBuffer* owned) {
    self.api_->release_buffer(self.device_, owned);
    self.counters_.memory_bytes -= bytes;
  });
}

absl::StatusOr<DeviceBuffer> Driver::Upload(const Tensor& tensor) {
  const int64_t bytes = tensor.type().bytes();
  GW_ASSIGN_OR_RETURN(DeviceBuffer buffer, Allocate(bytes));
  GW_RETURN_IF_ERROR(Checked("copy in", [&](GwError* error) {
    return api_->copy_in(device_, buffer.get(), tensor.data(), bytes, error);
  }));
  counters_.bytes_in += bytes;
  return buffer;
}

absl::StatusOr<Tensor> Driver::Download(const DeviceBuffer& buffer, TensorType type) {
  const int64_t bytes = type.bytes();
  GW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type)));
  GW_RETURN_IF_ERROR(Checked("copy out", [&](GwError* error) {
    return api_->copy_out(device_, tensor.mutable_data(), buffer.get(), bytes, error);
  }));
  counters_.bytes_out += bytes;
  // The kernels rely on a bool being 0 or 1.
  for (int64_t i = 0; tensor.dtype() == DType::kBool && i < bytes; ++i) {
    tensor.mutable_data()[i] = std::byte{tensor.data()[i] != std::byte{0}};
  }
  return tensor;
}

absl::Status Driver::Run(const Executable& executable, absl::Span<const DeviceBuffer> inputs,
                         absl::Span<const DeviceBuffer> outputs) {
  constexpr uint32_t kWaitMilliseconds = 1000;
  const Stopwatch stopwatch(counters_.run_seconds);
  ++counters_.launches;
  const auto in = PointersTo(inputs, &DeviceBuffer::get);
  const auto out = PointersTo(outputs, &DeviceBuffer::get);
  return Checked("run", [&](GwError* error) {
    GwStatus status = api_->launch(device_, executable.get(), in.data(), out.data(), error);
    if (status != GW_OK) return status;
    // Even if its caller has given up: until then the buffers are in use.
    do {
      status = api_->wait(device_, kWaitMilliseconds, error);
    } while (status == GW_PENDING);
    return status;
  });
}

}  // namespace gradwire
