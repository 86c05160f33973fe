#include "engine/runtime/runtime.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "engine/cpu/cpu_device.h"
#include "engine/runtime/eager_level.h"
#include "engine/runtime/staging_level.h"

namespace gradwire {
namespace {

class InterpretedPlan : public Plan {
 public:
  InterpretedPlan(Runtime& runtime, Computation computation)
      : runtime_(runtime), computation_(std::move(computation)) {}

  absl::Status Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                   const std::stop_token& stop) const override {
    Vars arguments;
    for (const Tensor* input : inputs) {
      GW_RETURN_IF_ERROR(runtime_.device().Fetch(*input));
      arguments.emplace_back(*input);
    }
    CallContext context = runtime_.NewContext(computation_.owner, stop);
    EagerLevel level(context, runtime_.device());
    GW_ASSIGN_OR_RETURN(const Vars results, computation_.body(level, arguments));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& result = *results[i].tensor();
      if (outputs[i]) {
        std::memmove(outputs[i].mutable_data(), result.data(), result.type().bytes());
      } else {
        GW_ASSIGN_OR_RETURN(outputs[i], UnsharedWith(inputs, result));
      }
    }
    return absl::OkStatus();
  }

  const PlanCost& cost() const override {
    static constexpr PlanCost kUnknown{.nanoseconds = std::numeric_limits<double>::infinity()};
    return kUnknown;
  }
  int64_t Footprint() const override { return computation_.body_bytes; }

 private:
  Runtime& runtime_;
  Computation computation_;
};

}  // namespace

Runtime::Runtime(const EngineOptions& options, std::shared_ptr<Device> device, EngineInfo info)
    : options_(options),
      info_(std::move(info)),
      device_(std::move(device)),
      cache_(options.plan_cache_bytes) {}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const EngineOptions& options) {
  using cpu::CpuDevice;
  std::shared_ptr<Device> device = options.device;
  EngineInfo info{CpuDevice::simd_target()};
  if (device == nullptr) {
    const auto cpu = std::make_shared<CpuDevice>(options.threads);
    info.threads = cpu->pool().threads();
    device = cpu;
  }
  return std::unique_ptr<Runtime>(new Runtime(options, std::move(device), std::move(info)));
}

CallContext Runtime::NewContext(uint64_t owner, std::stop_token stop) {
  return {.cache = &cache_,
          .owner = owner,
          .stop = std::move(stop),
          .max_bytes = options_.max_call_bytes,
          .max_trips = options_.max_loop_trips};
}

absl::StatusOr<std::shared_ptr<const Plan>> Runtime::Prepare(Computation computation,
                                                             const std::stop_token& stop) {
  const CallContext context = NewContext(computation.owner, stop);
  const absl::StatusOr<Routine> staged =
      StagingLevel::Stage(context, computation.body, computation.argument_types);
  if (IsNeedsData(staged.status()))
    return std::make_shared<InterpretedPlan>(*this, std::move(computation));
  GW_RETURN_IF_ERROR(staged.status());
  GW_ASSIGN_OR_RETURN(
      std::shared_ptr<const Plan> plan,
      device_->Compile(staged->ToProgram(),
                       {computation.donations, computation.owner, computation.is_evaluate}));
  GW_RETURN_IF_ERROR(context.CheckRoomFor(static_cast<double>(plan->cost().run_bytes)));
  return plan;
}

absl::StatusOr<std::vector<Tensor>> Runtime::Apply(const CacheKey& key, uint64_t owner,
                                                   absl::Span<const Tensor> arguments,
                                                   Level::Formula formula) {
  CallContext context = NewContext(owner, {});
  EagerLevel level(context, device_->host());
  GW_ASSIGN_OR_RETURN(const Vars results,
                      level.Apply(key, Vars(arguments.begin(), arguments.end()), formula));
  std::vector<Tensor> tensors;
  for (const Var& result : results) tensors.push_back(*result.tensor());
  return tensors;
}

absl::StatusOr<Tensor> UnsharedWith(absl::Span<const Tensor* const> inputs, const Tensor& result) {
  const auto is_result = [&](const Tensor* input) { return input->data() == result.data(); };
  const bool is_shared = result.buffer().sealed() || std::ranges::any_of(inputs, is_result);
  return is_shared ? Tensor::Copy(result.type(), result.bytes()) : result;
}

}  // namespace gradwire
