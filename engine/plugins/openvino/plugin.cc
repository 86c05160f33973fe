// openvino: a device of Intel's OpenVINO runtime, as a plugin. It is meant for Intel's NPUs, but
// has run only on OpenVINO's CPU device. docs/devices.md lists its options.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/plugins/plugin_support.h"
#include "openvino/runtime/core.hpp"

using gradwire::plugin::Guarded;
using gradwire::plugin::Unsupported;

struct GwExecutable {
  ov::CompiledModel model;
  ov::InferRequest request;
};

struct GwDevice {
  ov::Core core;
  std::string target;
  std::string description;
  GwExecutable* running = nullptr;
};

// OpenVINO reads and writes the host's memory, or moves it to its device by itself.
struct GwBuffer {
  ov::Tensor bytes;
};

namespace gradwire::openvino {
namespace {

GwStatus Open(const GwOptions* given, GwDevice** device, GwError* error) {
  return Guarded(error, [&] {
    auto opened = std::make_unique<GwDevice>();
    opened->target = plugin::ReadOptions(*given, {{"target", "NPU"}})["target"];
    const std::vector<std::string> present = opened->core.get_available_devices();
    const auto is_target = [&](const std::string& name) {
      return name.starts_with(opened->target);
    };
    if (opened->target.empty() || std::ranges::none_of(present, is_target)) {
      std::string message = "OpenVINO finds no '" + opened->target + "'; set `target` to one of:";
      for (const std::string& name : present) message += " " + name;
      throw std::runtime_error(message);
    }
    opened->description =
        "OpenVINO on " + opened->core.get_property(opened->target, ov::device::full_name);
    *device = opened.release();
  });
}

void Describe(GwDevice* device, GwDeviceInfo* info) {
  info->description = device->description.c_str();
  // It would compute float64 and int64 in 32 bits.
  info->dtypes = 1U << GW_FLOAT32 | 1U << GW_FLOAT16 | 1U << GW_BOOL;
  info->alignment = 64;
  info->flags = GW_WANTS_CONSTANT_WEIGHTS;
}

void CheckOperators(const GwProgram& program) {
  for (const std::string_view name : std::span(program.operators, program.operator_count)) {
    if (name.starts_with(GW_PRIMITIVE_DOMAIN))
      throw Unsupported("it is not one of ONNX's operators");
  }
}

// Intel's NPUs take float32, but compute it in float16.
void CheckPrecision(const GwDevice& device, const GwProgram& program) {
  if (program.allow_float16 == 1 || !device.target.starts_with("NPU")) return;
  const auto is_float32 = [](const GwTensorType* type) { return type->dtype == GW_FLOAT32; };
  if (std::ranges::any_of(std::span(program.inputs, program.input_count), is_float32) ||
      std::ranges::any_of(std::span(program.outputs, program.output_count), is_float32)) {
    throw Unsupported("the NPU computes in float16, which is not allowed for this graph");
  }
}

ov::AnyMap SettingsFor(const GwProgram& program) {
  // Left to itself, OpenVINO uses 16 bits wherever they are faster.
  const auto mode = program.allow_float16 == 1 ? ov::hint::ExecutionMode::PERFORMANCE
                                               : ov::hint::ExecutionMode::ACCURACY;
  return {ov::hint::execution_mode(mode),
          ov::hint::performance_mode(ov::hint::PerformanceMode::LATENCY)};
}

// What OpenVINO cannot read or compile is work for the CPU, and no failure of the device.
template <typename Use>
void WithModel(GwDevice& device, const GwProgram& program, const Use& use) {
  CheckOperators(program);
  CheckPrecision(device, program);
  try {
    const std::string bytes(static_cast<const char*>(program.onnx), program.onnx_bytes);
    const std::shared_ptr<ov::Model> model = device.core.read_model(bytes, ov::Tensor());
    if (model->is_dynamic()) throw Unsupported("OpenVINO cannot tell all its shapes in advance");
    use(model);
  } catch (const ov::Exception& exception) {
    throw Unsupported(exception.what());
  }
}

GwStatus Takes(GwDevice* device, const GwProgram* program, GwError* error) {
  return Guarded(error, [&] {
    WithModel(*device, *program, [&](const std::shared_ptr<ov::Model>& model) {
      const auto supported = device->core.query_model(model, device->target, SettingsFor(*program));
      for (const auto& node : model->get_ops()) {
        if (supported.contains(node->get_friendly_name())) continue;
        throw Unsupported(device->target + " has no " + node->get_type_name());
      }
    });
  });
}

GwStatus Compile(GwDevice* device, const GwProgram* program, GwExecutable** executable,
                 GwError* error) {
  return Guarded(error, [&] {
    ov::CompiledModel compiled;
    WithModel(*device, *program, [&](const std::shared_ptr<ov::Model>& model) {
      compiled = device->core.compile_model(model, device->target, SettingsFor(*program));
    });
    *executable = new GwExecutable{compiled, compiled.create_infer_request()};
  });
}

GwStatus Launch(GwDevice* device, GwExecutable* executable, GwBuffer* const* inputs,
                GwBuffer* const* outputs, GwError* error) {
  return Guarded(error, [&] {
    const auto bind = [&](const auto& ports, GwBuffer* const* buffers) {
      for (const auto& port : ports) {
        executable->request.set_tensor(port, ov::Tensor(port.get_element_type(), port.get_shape(),
                                                        (*buffers++)->bytes.data()));
      }
    };
    bind(executable->model.inputs(), inputs);
    bind(executable->model.outputs(), outputs);
    executable->request.start_async();
    device->running = executable;
  });
}

GwStatus Wait(GwDevice* device, uint32_t milliseconds, GwError* error) {
  return Guarded(error, [&]() -> GwStatus {
    const bool ended = device->running->request.wait_for(std::chrono::milliseconds(milliseconds));
    return ended ? GW_OK : GW_PENDING;
  });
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
    .allocate =
        [](GwDevice* /*device*/, size_t bytes, GwBuffer** buffer, GwError* error) {
          return Guarded(error,
                         [&] { *buffer = new GwBuffer{ov::Tensor(ov::element::u8, {bytes})}; });
        },
    .release_buffer = [](GwDevice* /*device*/, GwBuffer* buffer) { delete buffer; },
    .copy_in =
        [](GwDevice* /*device*/, GwBuffer* to, const void* from, size_t bytes, GwError* error) {
          return Guarded(error, [&] { std::memcpy(to->bytes.data(), from, bytes); });
        },
    .copy_out =
        [](GwDevice* /*device*/, void* to, GwBuffer* from, size_t bytes, GwError* error) {
          return Guarded(error, [&] { std::memcpy(to, from->bytes.data(), bytes); });
        },
    .launch = Launch,
    .wait = Wait,
};

}  // namespace
}  // namespace gradwire::openvino

const GwPluginApi* GwGetPluginApi() { return &gradwire::openvino::kApi; }
