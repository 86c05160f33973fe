// The built-in device: Highway kernels on a pool of threads.
#pragma once

#include "engine/compile/device.h"
#include "engine/cpu/thread_pool.h"

namespace gradwire::cpu {

class CpuDevice : public Device {
 public:
  static constexpr absl::string_view kName = "cpu";

  // See ThreadPool for `threads`.
  explicit CpuDevice(int threads) : pool_(threads) {}

  absl::string_view name() const override { return kName; }
  absl::StatusOr<std::unique_ptr<const Plan>> Compile(ProgramPtr program,
                                                      const CompileOptions& options) override;
  absl::StatusOr<std::unique_ptr<const LoopPlan>> CompileLoop(const LoopBody& body,
                                                              uint64_t owner) override;

  const ThreadPool& pool() const { return pool_; }
  // Such as "AVX2" or "NEON".
  static const char* simd_target();

 private:
  ThreadPool pool_;
};

}  // namespace gradwire::cpu
