// Times the least that some work can take on this machine, for sides/limit.py.
//
// Each number on stdin is answered with the seconds that so many repeats took. A repeat is either
// products in the first-level cache or one copy, on all the threads.
#include <chrono>
#include <cstring>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "engine/cpu/kernels/matmul.h"
#include "engine/cpu/thread_pool.h"
#include "engine/tensor/tensor.h"

ABSL_FLAG(double, flops, 0, "In float32. A multiply and an add count as two.");
ABSL_FLAG(int64_t, bytes, 0, "To copy, if there are no flops");
ABSL_FLAG(int, threads, 0, "0 for all");

namespace gradwire::cpu {
namespace {

void Multiply(double flops) {
  constexpr int64_t kDepth = 64;
  constexpr int64_t kColumns = 64;
  const MatMulKernels& kernels = FindMatMulKernels(DType::kFloat32);
  const int64_t rows = 2 * kernels.strip_rows;
  const int64_t bytes = kDepth * kColumns * int64_t{sizeof(float)};
  std::byte* const zeros = KernelScratch(2 * bytes);
  std::memset(zeros, 0, bytes);
  const Panels b{zeros, kernels.panel_columns, kernels.panel_columns * kDepth};
  for (auto left = static_cast<int64_t>(flops / 2); left > 0; left -= rows * kColumns * kDepth) {
    kernels.multiply({zeros, kDepth, 1}, b, {rows, kColumns, kDepth, false}, zeros + bytes,
                     kColumns);
  }
}

void Run() {
  using Clock = std::chrono::steady_clock;
  constexpr double kWorthEveryThread = 1e9;
  const ThreadPool pool(absl::GetFlag(FLAGS_threads));
  const double flops = absl::GetFlag(FLAGS_flops) / pool.threads();
  const int64_t bytes = absl::GetFlag(FLAGS_bytes) / pool.threads();
  Tensor memory = Tensor::Zeros({DType::kUint8, {2 * bytes * pool.threads()}}).value();
  for (int64_t repeats = 0; std::cin >> repeats;) {
    const Clock::time_point start = Clock::now();
    pool.For(pool.threads(), kWorthEveryThread, [&](int64_t thread, int64_t /*end*/) {
      Multiply(flops * static_cast<double>(repeats));
      std::byte* const own = memory.mutable_data() + 2 * bytes * thread;
      for (int64_t i = 0; i < repeats && bytes > 0; ++i) std::memcpy(own + bytes, own, bytes);
    });
    std::cout << std::chrono::duration<double>(Clock::now() - start).count() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace gradwire::cpu

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  gradwire::cpu::Run();
}
