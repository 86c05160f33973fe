// gradwire-conformance: checks a plugin against the contract of gradwire/plugin.h, and its results
// against the CPU's.
//
//   gradwire-conformance LIBRARY [KEY=VALUE...]
//
// It exits with 0 if the plugin passes, with 1 if it fails or takes none of the work, and with 2 if
// it cannot be loaded.

#include <algorithm>
#include <cmath>
#include <exception>
#include <iostream>
#include <print>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/cpu/cpu_device.h"
#include "engine/plugins/conformance/cases.h"
#include "engine/plugins/plugin_device.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

using Tensors = std::vector<Tensor>;

// Sealed, as weights are: they then stay on the device between runs, where a change would show.
Tensor RandomInput(std::mt19937& random, const TensorType& type, bool positive) {
  Tensor tensor = Tensor::Allocate(type).value();
  std::uniform_real_distribution<double> uniform(positive ? 0.25 : -2, 2);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetDoubleAt(i, uniform(random));
  tensor.buffer().Seal();
  return tensor;
}

absl::StatusOr<Tensors> RunPlan(const Plan& plan, const Program& program, const Tensors& inputs) {
  std::vector<const Tensor*> arguments;
  arguments.reserve(inputs.size());
  for (const Tensor& input : inputs) arguments.push_back(&input);
  Tensors outputs(program.outputs.size());
  GW_RETURN_IF_ERROR(plan.Run(arguments, absl::MakeSpan(outputs), {}));
  return outputs;
}

// `tolerance` is relative to the largest element expected, or to 1.
absl::Status CheckClose(const Tensors& actual, const Tensors& expected, double tolerance) {
  for (size_t output = 0; output < expected.size(); ++output) {
    const Tensor& right = expected[output];
    double scale = 1;
    for (int64_t i = 0; i < right.size(); ++i) scale = std::max(scale, std::abs(right.DoubleAt(i)));
    for (int64_t i = 0; i < right.size(); ++i) {
      if (std::abs(actual[output].DoubleAt(i) - right.DoubleAt(i)) <= tolerance * scale) continue;
      return InvalidArgument("element ", i, " of output ", output, " is ",
                             actual[output].DoubleAt(i), ", and should be ", right.DoubleAt(i));
    }
  }
  return absl::OkStatus();
}

class Checker {
 public:
  explicit Checker(Plugin& plugin) : plugin_(plugin) {}

  bool CheckAll() {
    Report("buffers keep their bytes", CheckBuffers());
    Report("bytes that are not ONNX are declined", CheckBadProgram());
    for (const ConformanceCase& each : ConformanceCases()) {
      Check(each, DType::kFloat32, false, 2e-5);
      Check(each, DType::kFloat32, true, 2e-2);
      Check(each, DType::kFloat16, false, 1e-2);
    }
    // A job behind the last release.
    Report("all memory is given back",
           plugin_.Use(Plugin::Pace::kRun, [](Driver& driver, const auto&) {
             return driver.counters().memory_bytes == 0 ? absl::OkStatus()
                                                        : InvalidArgument("some is held");
           }));
    std::println("{} programs ran on the device, {} were left to the CPU, and {} checks failed",
                 ran_, declined_, failures_);
    return failures_ == 0 && ran_ > 0;
  }

 private:
  void Report(const std::string& name, const absl::Status& status) {
    if (status.ok()) return;
    ++failures_;
    std::println("FAILED {}: {}", name, std::string(status.message()));
  }

  absl::Status CheckBuffers() {
    return plugin_.Use(Plugin::Pace::kRun, [](Driver& driver, const auto&) -> absl::Status {
      std::mt19937 random;
      std::vector<std::pair<Tensor, DeviceBuffer>> all;
      for (const int64_t bytes : {1, 31, 32, 33, 4096, (1 << 20) + 1}) {
        GW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({DType::kUint8, {bytes}}));
        std::ranges::generate(tensor.mutable_values<uint8_t>(), std::ref(random));
        GW_ASSIGN_OR_RETURN(const DeviceBuffer buffer, driver.Upload(tensor));
        all.emplace_back(tensor, buffer);
      }
      for (const auto& [tensor, buffer] : all) {
        GW_ASSIGN_OR_RETURN(const Tensor back, driver.Download(buffer, tensor.type()));
        if (back.bytes() != tensor.bytes())
          return InvalidArgument("one of ", tensor.size(), " differs");
      }
      return absl::OkStatus();
    });
  }

  absl::Status CheckBadProgram() {
    return plugin_.Use(Plugin::Pace::kCompile, [](Driver& driver, const auto&) {
      const DeviceProgram bad{.onnx = "not a model", .operators = {"NoSuchOperator"}};
      return driver.Takes(bad).ok() ? InvalidArgument("`takes` gave GW_OK") : absl::OkStatus();
    });
  }

  void Check(const ConformanceCase& each, DType dtype, bool allow_float16, double tolerance) {
    const int64_t launches = plugin_.counters().launches;
    const auto shape = [](std::string* text, const Dims& dims) { *text += ToString(dims); };
    Report(absl::StrCat(each.name, " of ", Name(dtype), absl::StrJoin(each.shapes, " and ", shape),
                        allow_float16 ? ", with float16 allowed" : ""),
           Compare(each, dtype, allow_float16, tolerance));
    ++(plugin_.counters().launches > launches ? ran_ : declined_);
  }

  absl::Status Compare(const ConformanceCase& each, DType dtype, bool allow_float16,
                       double tolerance) {
    Builder builder;
    Values values;
    for (const Dims& shape : each.shapes) values.push_back(builder.Input({dtype, shape}));
    GW_ASSIGN_OR_RETURN(const ProgramPtr program, builder.Build(each.formula(values)));
    PluginDevice device({plugin_, cpu_, allow_float16});
    GW_ASSIGN_OR_RETURN(const auto reference, cpu_.Compile(program, {}));
    // As for Evaluate in one pass, so that weights may be constants.
    GW_ASSIGN_OR_RETURN(const auto plan, device.Compile(program, {.is_evaluate = allow_float16}));
    for (int version = 0; version < 2; ++version) {
      Tensors inputs;
      for (const Value value : values)
        inputs.push_back(RandomInput(random_, value.type(), each.needs_positive));
      GW_ASSIGN_OR_RETURN(const Tensors expected, RunPlan(*reference, *program, inputs));
      for (const char* run : {"the first run", "a second run on the same buffers"}) {
        GW_ASSIGN_OR_RETURN(const Tensors actual, RunPlan(*plan, *program, inputs));
        GW_RETURN_IF_ERROR(Within(CheckClose(actual, expected, tolerance), run));
      }
    }
    return absl::OkStatus();
  }

  Plugin& plugin_;
  cpu::CpuDevice cpu_{1};
  std::mt19937 random_;
  int ran_ = 0;
  int declined_ = 0;
  int failures_ = 0;
};

int Main(absl::Span<char* const> arguments) {
  if (arguments.empty() || arguments[0][0] == '-') {
    std::println(stderr, "usage: gradwire-conformance LIBRARY [KEY=VALUE...]");
    return 2;
  }
  PluginConfig config{arguments[0], arguments[0]};
  for (const char* option : arguments.subspan(1)) {
    config.options.insert(
        std::pair<std::string, std::string>(absl::StrSplit(option, absl::MaxSplits('=', 1))));
  }
  const absl::StatusOr<std::unique_ptr<Plugin>> plugin = Plugin::Load(config);
  if (!plugin.ok()) {
    std::println(stderr, "{}", std::string(plugin.status().message()));
    return 2;
  }
  std::println("{}", (*plugin)->traits().description);
  return Checker(**plugin).CheckAll() ? 0 : 1;
}

}  // namespace
}  // namespace gradwire

int main(int argc, char** argv) {
  try {
    return gradwire::Main(absl::MakeConstSpan(argv + 1, argc - 1));
  } catch (const std::exception& error) {
    std::cerr << "gradwire-conformance: " << error.what() << '\n';
    return 2;
  }
}
