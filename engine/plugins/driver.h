// The C interface of one open device, in the engine's terms.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/plugins/device_thread.h"
#include "engine/tensor/tensor.h"
#include "gradwire/plugin.h"

namespace gradwire {

struct PluginConfig {
  std::string name;
  std::filesystem::path library;
  std::map<std::string, std::string> options;
  DeviceThread::Seconds timeout{60};  // For one run. Opening and compiling get ten times that.
};

// See GwDeviceInfo.
struct DeviceTraits {
  std::string description;
  uint64_t dtypes = 0;
  int64_t alignment = 1;
  int64_t memory_bytes = 0;
  int64_t max_operations = 0;
  bool wants_constant_weights = false;

  bool Holds(DType dtype) const { return (dtypes >> static_cast<int>(dtype) & 1) != 0; }
};

// Any thread may read them.
struct DeviceCounters {
  std::atomic<int64_t> launches = 0;
  std::atomic<double> run_seconds = 0;
  std::atomic<int64_t> compiles = 0;
  std::atomic<double> compile_seconds = 0;
  std::atomic<int64_t> bytes_in = 0;
  std::atomic<int64_t> bytes_out = 0;
  std::atomic<int64_t> memory_bytes = 0;
  std::atomic<int64_t> errors = 0;
  std::atomic<int64_t> cpu_fallbacks = 0;  // Runs of a piece of a program on the CPU.
};

// See GwProgram.
struct DeviceProgram {
  std::string onnx;
  std::vector<std::string> operators;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  bool allow_float16 = false;
};

// Any thread may drop one. It is then released on the device's.
using DeviceBuffer = std::shared_ptr<GwBuffer>;
using Executable = std::shared_ptr<GwExecutable>;

// Its methods are for the device's thread alone, but for the accessors. GW_UNSUPPORTED is
// UNIMPLEMENTED.
class Driver : public std::enable_shared_from_this<Driver> {
 public:
  Driver(PluginConfig config, std::shared_ptr<DeviceThread> thread)
      : config_(std::move(config)), thread_(std::move(thread)) {}

  // Loads the library, for good: its threads and thread-local data may outlive its device.
  absl::Status Open();
  void Close();

  absl::Status Takes(const DeviceProgram& program);
  absl::StatusOr<Executable> Compile(const DeviceProgram& program);

  absl::StatusOr<DeviceBuffer> Allocate(int64_t bytes);
  absl::StatusOr<DeviceBuffer> Upload(const Tensor& tensor);
  absl::StatusOr<Tensor> Download(const DeviceBuffer& buffer, TensorType type);
  // Returns when the run has ended.
  absl::Status Run(const Executable& executable, absl::Span<const DeviceBuffer> inputs,
                   absl::Span<const DeviceBuffer> outputs);

  const PluginConfig& config() const { return config_; }
  const DeviceTraits& traits() const { return traits_; }
  DeviceCounters& counters() { return counters_; }

 private:
  absl::Status FindApi();
  absl::Status Describe();
  // `release` runs on the device's thread.
  template <typename Object, typename Release>
  std::shared_ptr<Object> Own(Object* object, Release release);

  const PluginConfig config_;
  const std::shared_ptr<DeviceThread> thread_;
  const GwPluginApi* api_ = nullptr;
  GwDevice* device_ = nullptr;
  DeviceTraits traits_;
  DeviceCounters counters_;
};

}  // namespace gradwire
