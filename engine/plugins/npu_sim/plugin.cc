// npu-sim: a simulator of an Ascend-style NPU, as a plugin. It runs on the CPU, and is no measure
// of any device's speed. docs/devices.md lists its options.

#include <charconv>
#include <chrono>
#include <cstring>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "engine/plugins/npu_sim/compiler.h"
#include "engine/plugins/plugin_support.h"

using gradwire::npu_sim::CompiledModel;
using gradwire::npu_sim::GlobalTensor;
using gradwire::plugin::Guarded;

struct GwDevice {
  using Clock = std::chrono::steady_clock;

  uint64_t memory_bytes;
  // The launch with this number, from 1, goes wrong in this way, for so long.
  std::string fault;
  int64_t fault_launch;
  std::chrono::duration<double> fault_seconds;

  int64_t launches = 0;
  Clock::time_point launch_time;
  std::function<void()> run;

  bool Injects(const char* kind) const { return fault == kind && launches == fault_launch; }
};

struct GwExecutable {
  CompiledModel model;
};

struct GwBuffer {
  std::vector<std::byte> bytes;
};

namespace gradwire::npu_sim {
namespace {

GwStatus Open(const GwOptions* given, GwDevice** device, GwError* error) {
  return Guarded(error, [&] {
    auto options = plugin::ReadOptions(*given, {{"memory_bytes", "4294967296"},
                                                {"fault", "none"},
                                                {"fault_launch", "1"},
                                                {"fault_seconds", "1e9"}});
    const auto number = [&](const char* key) {
      double value = -1;
      const std::string& text = options[key];
      const char* const end = text.data() + text.size();
      const bool is_valid =
          std::from_chars(text.data(), end, value).ptr == end && value >= 0 && value < 1e18;
      if (!is_valid) {
        throw std::invalid_argument(std::string(key) + " must be a number, not '" + text + "'");
      }
      return value;
    };
    const std::string kinds[] = {"none", "error", "hang", "block", "refuse"};
    if (!std::ranges::contains(kinds, options["fault"])) {
      throw std::invalid_argument("fault must be error, hang, block or refuse");
    }
    *device = new GwDevice{static_cast<uint64_t>(number("memory_bytes")), options["fault"],
                           static_cast<int64_t>(number("fault_launch")),
                           std::chrono::duration<double>(number("fault_seconds"))};
  });
}

void Describe(GwDevice* device, GwDeviceInfo* info) {
  info->description = "a simulator of an Ascend-style NPU";
  info->dtypes = 1U << GW_FLOAT32 | 1U << GW_FLOAT16;
  info->alignment = kBlockBytes;
  info->memory_bytes = device->memory_bytes;
}

GwStatus Takes(GwDevice* /*device*/, const GwProgram* program, GwError* error) {
  return Guarded(error, [&] { const CompiledModel trial(*program); });
}

GwStatus Compile(GwDevice* device, const GwProgram* program, GwExecutable** executable,
                 GwError* error) {
  return Guarded(error, [&] {
    if (device->fault == "refuse") throw plugin::Unsupported("an injected refusal");
    *executable = new GwExecutable{CompiledModel(*program)};
  });
}

GwStatus Allocate(GwDevice* /*device*/, size_t bytes, GwBuffer** buffer, GwError* error) {
  return Guarded(error, [&] {
    Require(bytes % kBlockBytes == 0, "global memory comes in whole blocks");
    *buffer = new GwBuffer{std::vector<std::byte>(bytes)};
  });
}

GwStatus Copy(void* to, const void* from, size_t bytes, const GwBuffer& buffer, GwError* error) {
  return Guarded(error, [&] {
    Require(bytes <= buffer.bytes.size(), "a copy stays within its buffer");
    std::memcpy(to, from, bytes);
  });
}

GwStatus Launch(GwDevice* device, GwExecutable* executable, GwBuffer* const* inputs,
                GwBuffer* const* outputs, GwError* error) {
  return Guarded(error, [&] {
    ++device->launches;
    device->launch_time = GwDevice::Clock::now();
    if (device->Injects("block")) std::this_thread::sleep_for(device->fault_seconds);
    const CompiledModel& model = executable->model;
    const std::span in(inputs, model.input_count());
    const std::span out(outputs, model.output_count());
    Require(std::ranges::find_first_of(out, in) == out.end(), "no output is also an input");
    const auto tensors = [](std::span<GwBuffer* const> buffers) {
      std::vector<GlobalTensor> all;
      for (GwBuffer* buffer : buffers) all.push_back({buffer->bytes});
      return all;
    };
    device->run = [device, &model, in = tensors(in), out = tensors(out)] {
      if (device->Injects("error")) throw std::runtime_error("an injected fault");
      model.Run(in, out);
    };
  });
}

GwStatus Wait(GwDevice* device, uint32_t milliseconds, GwError* error) {
  if (device->Injects("hang") &&
      GwDevice::Clock::now() - device->launch_time < device->fault_seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(std::min(milliseconds, 10U)));
    return GW_PENDING;
  }
  return Guarded(error, std::exchange(device->run, nullptr));
}

constexpr GwPluginApi kApi = {
    .struct_size = sizeof(GwPluginApi),
    .abi = GW_PLUGIN_ABI,
    .open = Open,
    .close = [](GwDevice* device) { delete device; },
    .describe = Describe,
    .takes = Takes,
    .compile = Compile,
    .release_executable = [](GwDevice* /*device*/, GwExecutable* executable) { delete executable; },
    .allocate = Allocate,
    .release_buffer = [](GwDevice* /*device*/, GwBuffer* buffer) { delete buffer; },
    .copy_in = [](GwDevice* /*device*/, GwBuffer* to, const void* from, size_t bytes,
                  GwError* error) { return Copy(to->bytes.data(), from, bytes, *to, error); },
    .copy_out = [](GwDevice* /*device*/, void* to, GwBuffer* from, size_t bytes,
                   GwError* error) { return Copy(to, from->bytes.data(), bytes, *from, error); },
    .launch = Launch,
    .wait = Wait,
};

}  // namespace
}  // namespace gradwire::npu_sim

const GwPluginApi* GwGetPluginApi() { return &gradwire::npu_sim::kApi; }
