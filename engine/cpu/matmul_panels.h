// The right-hand matrix of a product, in the form that the kernels read.
#pragma once

#include "absl/status/statusor.h"
#include "engine/cpu/matmul_problem.h"

namespace gradwire::cpu {

// Rows of memory to fetch ahead.
struct MemoryRows {
  const std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t stride_bytes = 0;
};

class PanelSource {
 public:
  // Part of one batch's B. It starts at a whole slab and a whole panel.
  struct Block {
    int64_t batch;
    int64_t k;
    int64_t depth;
    int64_t first_column;
    int64_t columns;
  };

  // Where B is in one run.
  struct Bound {
    const std::byte* data;
    bool packed;
  };

  PanelSource(const StepSource& source, const MatMulProblem& problem, int64_t slab);

  int64_t ScratchBytes(int64_t block_columns) const;

  // As it is.
  Bound Bind(const Frame& frame) const { return {frame.At(b_), false}; }
  // A weight is packed whole on first use, slab after slab, and the copy stays with it.
  absl::StatusOr<Bound> BindPacked(const Frame& frame) const;

  Panels Get(Bound b, const Block& block, std::byte* scratch) const;
  // What Get will read.
  MemoryRows MemoryOf(Bound b, const Block& block) const;

 private:
  // `widened` is scratch memory for a block of a half type.
  Panels Pack(const std::byte* b, const Block& block, std::byte* panels, std::byte* widened) const;
  int64_t PackedOffset(const Block& block) const;

  MatMulProblem p_;
  const MatMulKernels& kernels_;
  const ThreadPool& pool_;
  ElementwiseKernel widen_ = nullptr;
  Location b_;
  int64_t slab_;
  int64_t width_;  // Of a panel.
  bool reads_in_place_;
  bool keeps_packed_;
};

}  // namespace gradwire::cpu
