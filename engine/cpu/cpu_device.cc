#include "engine/cpu/cpu_device.h"

#include <chrono>
#include <cstring>

#include "engine/compile/constants.h"
#include "engine/compile/prepare.h"
#include "engine/compile/profile.h"
#include "engine/compile/schedule.h"
#include "engine/cpu/kernels/simd_target.h"
#include "engine/cpu/scalar_loop.h"
#include "engine/cpu/step.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

std::shared_ptr<const StepSummary> Summarize(const Program& program, const Group& group) {
  auto summary = std::make_shared<StepSummary>();
  for (const ValueId id : group.Members()) {
    summary->operations.push_back(program[id].op);
    if (program[id].origin != nullptr) summary->origins.push_back(program[id].origin);
  }
  for (const ValueId id : group.results) summary->bytes += program[id].type.bytes();
  return summary;
}

class CpuPlan : public Plan {
 public:
  CpuPlan(const Program& program, absl::Span<const Donation> donations, const ThreadPool& pool) {
    // What a step takes in memory for each of its instructions, and in time before any work.
    constexpr int64_t kBytesPerInstruction = 400;
    constexpr double kStepNanoseconds = 50;
    const std::vector<Group> groups = WriteOutputsEarly(program, Fuse(program));
    MemoryPlan memory = PlanMemory(program, groups, donations);
    for (const Group& group : groups) {
      steps_.push_back(MakeStep({program, group, memory, pool}));
      summaries_.push_back(Summarize(program, group));
      cost_.nanoseconds += kStepNanoseconds + steps_.back()->nanoseconds();
    }
    copies_ = std::move(memory.copies);
    for (const MemoryPlan::Copy& copy : copies_) cost_.nanoseconds += CopyNanoseconds(copy.bytes);
    for (const ValueId id : memory.constants) constants_.push_back(program[id].constant);
    cost_.run_bytes = workspace_bytes_ = memory.workspace_bytes;
    for (const ValueId id : program.outputs) {
      cost_.run_bytes += output_types_.emplace_back(program[id].type).bytes();
    }
    footprint_ = program.Footprint() + program.size() * kBytesPerInstruction;
    block_count_ = 1 + program.inputs.size() + program.outputs.size() + constants_.size();
  }

  const PlanCost& cost() const override { return cost_; }
  int64_t Footprint() const override { return footprint_; }

  absl::Status Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                   const std::stop_token& stop) const override {
    // A small workspace stays with its thread. A large one comes from the pool behind Buffer.
    constexpr int64_t kMaxThreadWorkspace = int64_t{256} << 10;
    thread_local Scratch scratch;
    Buffer::Ptr large;
    if (workspace_bytes_ > kMaxThreadWorkspace) {
      GW_ASSIGN_OR_RETURN(large, Buffer::Allocate(workspace_bytes_));
    }
    const int64_t table_bytes = RoundUp(block_count_ * sizeof(Frame::Block), kCacheLine);
    std::byte* const memory = scratch.Reserve(table_bytes + (large ? 0 : workspace_bytes_));

    auto* block = reinterpret_cast<Frame::Block*>(memory);
    const Frame frame{block, stop};
    const auto read_only = [](const Tensor& tensor) {
      return Frame::Block{const_cast<std::byte*>(tensor.data()), &tensor.buffer()};
    };
    *block++ = {large ? large->data() : memory + table_bytes, nullptr};
    for (const Tensor* input : inputs) *block++ = read_only(*input);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i]) {
        GW_ASSIGN_OR_RETURN(outputs[i], Tensor::Allocate(output_types_[i]));
      }
      *block++ = {outputs[i].mutable_data(), nullptr};
    }
    for (const Tensor& constant : constants_) *block++ = read_only(constant);
    return RunSteps(frame);
  }

 private:
  absl::Status RunSteps(const Frame& frame) const {
    Profile* const profile = Profile::Current();
    if (profile != nullptr) profile->AddPlan(cost_.run_bytes);
    for (size_t i = 0; i < steps_.size() && !frame.stop.stop_requested(); ++i) {
      GW_RETURN_IF_ERROR(profile == nullptr ? steps_[i]->Run(frame) : Time(i, frame, *profile));
    }
    GW_RETURN_IF_ERROR(CheckNotStopped(frame.stop));
    for (const MemoryPlan::Copy& copy : copies_) {
      std::memmove(frame.At(copy.to), frame.At(copy.from), copy.bytes);
    }
    return absl::OkStatus();
  }

  absl::Status Time(size_t step, const Frame& frame, Profile& profile) const {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    GW_RETURN_IF_ERROR(steps_[step]->Run(frame));
    profile.AddStep(summaries_[step], std::chrono::duration<double>(Clock::now() - start).count());
    return absl::OkStatus();
  }

  std::vector<StepPtr> steps_;
  std::vector<std::shared_ptr<const StepSummary>> summaries_;
  std::vector<MemoryPlan::Copy> copies_;
  std::vector<Tensor> constants_;
  std::vector<TensorType> output_types_;
  int64_t workspace_bytes_ = 0;
  size_t block_count_ = 0;
  int64_t footprint_ = 0;
  PlanCost cost_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const Plan>> CpuDevice::Compile(ProgramPtr program,
                                                               const CompileOptions& options) {
  GW_ASSIGN_OR_RETURN(program, PrepareForFusion(std::move(program)));
  GW_ASSIGN_OR_RETURN(program, FoldConstants(std::move(program), [&](const ProgramPtr& ahead) {
                        return std::make_unique<const CpuPlan>(*ahead, absl::Span<const Donation>(),
                                                               pool_);
                      }));
  return std::make_unique<CpuPlan>(*program, options.donations, pool_);
}

absl::StatusOr<std::unique_ptr<const LoopPlan>> CpuDevice::CompileLoop(const LoopBody& body,
                                                                       uint64_t owner) {
  GW_ASSIGN_OR_RETURN(std::unique_ptr<const LoopPlan> steps, Device::CompileLoop(body, owner));
  GW_ASSIGN_OR_RETURN(std::unique_ptr<const LoopPlan> scalar, CompileScalarLoop(body));
  constexpr double kHostNanoseconds = 100;  // To set a plan going for each trip.
  if (scalar && scalar->cost().nanoseconds < steps->cost().nanoseconds + kHostNanoseconds) {
    return scalar;
  }
  return steps;
}

const char* CpuDevice::simd_target() { return SimdTargetName(); }

}  // namespace gradwire::cpu
