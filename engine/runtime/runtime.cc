#include "engine/runtime/runtime.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "engine/cpu/cpu_device.h"

namespace gradwire {
namespace {

// Joins the programs that run under it into one.
class StagingLevel : public Level {
 public:
  StagingLevel() : Level(nullptr, 0) {}

  absl::StatusOr<ProgramPtr> Stage(const Computation& computation) {
    Vars arguments;
    for (const TensorType& type : computation.argument_types) {
      arguments.emplace_back(builder_.Input(type));
    }
    GW_ASSIGN_OR_RETURN(const Vars results, computation.body(*this, arguments));
    return builder_.Build(Staged(results));
  }

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override {
    const Values results = builder_.Inline(*program, Staged(arguments));
    GW_RETURN_IF_ERROR(builder_.status());
    return Vars(results.begin(), results.end());
  }

 private:
  static Values Staged(VarSpan vars) {
    Values values;
    for (const Var& var : vars) values.push_back(*var.staged());
    return values;
  }

  Builder builder_;
};

}  // namespace

// Runs each program on the device as it comes.
class Runtime::EagerLevel : public Level {
 public:
  EagerLevel(Runtime& runtime, uint64_t owner, std::stop_token stop)
      : Level(&runtime.cache_, owner), runtime_(runtime), stop_(std::move(stop)) {}

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override {
    const auto compile = [&] { return runtime_.Compile(program, {}); };
    GW_ASSIGN_OR_RETURN(const auto plan, Memoize(CacheKey("plan", program->id), compile));
    std::vector<const Tensor*> inputs;
    for (const Var& argument : arguments) inputs.push_back(argument.tensor());
    std::vector<Tensor> outputs(program->outputs.size());
    GW_RETURN_IF_ERROR(plan->Run(inputs, absl::MakeSpan(outputs), stop_));
    return Vars(std::move_iterator(outputs.begin()), std::move_iterator(outputs.end()));
  }

 private:
  Runtime& runtime_;
  std::stop_token stop_;
};

class Runtime::InterpretedPlan : public Plan {
 public:
  InterpretedPlan(Runtime& runtime, Computation computation)
      : runtime_(runtime), computation_(std::move(computation)) {}

  absl::Status Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                   const std::stop_token& stop) const override {
    Vars arguments;
    for (const Tensor* input : inputs) arguments.emplace_back(*input);
    EagerLevel level(runtime_, computation_.owner, stop);
    GW_ASSIGN_OR_RETURN(const Vars results, computation_.body(level, arguments));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& result = *results[i].tensor();
      const auto is_result = [&](const Tensor* input) { return input->data() == result.data(); };
      if (outputs[i]) {
        std::memmove(outputs[i].mutable_data(), result.data(), result.type().bytes());
      } else if (std::ranges::any_of(inputs, is_result)) {
        GW_ASSIGN_OR_RETURN(outputs[i], Tensor::Copy(result.type(), result.bytes()));
      } else {
        outputs[i] = result;
      }
    }
    return absl::OkStatus();
  }

  const PlanCost& cost() const override {
    static constexpr PlanCost kUnknown{.nanoseconds = std::numeric_limits<double>::infinity()};
    return kUnknown;
  }
  int64_t Footprint() const override { return sizeof(*this); }

 private:
  Runtime& runtime_;
  Computation computation_;
};

Runtime::Runtime(const EngineOptions& options, std::unique_ptr<Device> device, EngineInfo info)
    : max_call_bytes_(options.max_call_bytes),
      info_(std::move(info)),
      device_(std::move(device)),
      cache_(options.plan_cache_bytes) {}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const EngineOptions& options) {
  using cpu::CpuDevice;
  if (options.device != CpuDevice::kName) {
    return absl::NotFoundError(absl::StrCat("there is no device '", options.device, "' (devices: '",
                                            CpuDevice::kName, "')"));
  }
  auto device = std::make_unique<CpuDevice>(options.threads);
  EngineInfo info{
      CpuDevice::simd_target(), {std::string(device->name())}, device->pool().threads()};
  return std::unique_ptr<Runtime>(new Runtime(options, std::move(device), std::move(info)));
}

absl::StatusOr<std::shared_ptr<const Plan>> Runtime::Compile(ProgramPtr program,
                                                             absl::Span<const Donation> donations) {
  GW_ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan,
                      device_->Compile(std::move(program), donations));
  if (plan->cost().run_bytes > max_call_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat("the call needs ", plan->cost().run_bytes,
                                                     " bytes of memory, and the limit is ",
                                                     max_call_bytes_));
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<const Plan>> Runtime::Prepare(Computation computation) {
  if (!computation.is_static)
    return std::make_shared<InterpretedPlan>(*this, std::move(computation));
  GW_ASSIGN_OR_RETURN(ProgramPtr program, StagingLevel().Stage(computation));
  return Compile(std::move(program), computation.donations);
}

absl::StatusOr<std::vector<Tensor>> Runtime::Apply(const CacheKey& key, uint64_t owner,
                                                   absl::Span<const Tensor> arguments,
                                                   Level::Formula formula) {
  EagerLevel level(*this, owner, {});
  GW_ASSIGN_OR_RETURN(const Vars results,
                      level.Apply(key, Vars(arguments.begin(), arguments.end()), formula));
  std::vector<Tensor> tensors;
  for (const Var& result : results) tensors.push_back(*result.tensor());
  return tensors;
}

}  // namespace gradwire
