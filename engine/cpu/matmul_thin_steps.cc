// Matrix products whose result is too thin or too small to cut into tiles.

#include <bit>

#include "engine/cpu/chain.h"
#include "engine/cpu/matmul_panels.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

// A few rows or a few columns, from operands that are both dense along the shared axis. Dot
// products read those in place, where tiles would transpose B or leave most lanes empty.
class DotProductStep : public Step {
 public:
  static bool Suits(const MatMulProblem& p) {
    constexpr int64_t kDepthPerVector = 128;  // Pays for adding up the lanes of each sum.
    constexpr int64_t kMaxDepth = 16 << 10;   // Each lane adds its terms in turn.
    const int64_t few = std::min(p.rows, p.columns);
    return p.batches == 1 && p.b_dtype == p.dtype && !p.transpose_a &&
           (p.transpose_b || p.columns == 1) && few <= kMaxFew &&
           (p.depth >= kDepthPerVector * few || p.rows * p.columns == 1) && p.depth <= kMaxDepth;
  }

  DotProductStep(const StepSource& source, const MatMulProblem& problem, Chain epilogue)
      : Step(source,
             CopyNanoseconds(problem.rows * problem.columns * problem.depth * problem.element / 3) +
                 epilogue.nanoseconds()),
        p_(problem),
        kernels_(FindMatMulKernels(p_.dtype)),
        epilogue_(std::move(epilogue)),
        a_(source.operand(0)),
        b_(source.operand(1)) {}

  absl::Status Run(const Frame& frame) const override {
    const bool few_rows = p_.rows < p_.columns;
    const int64_t many = few_rows ? p_.columns : p_.rows;
    const int64_t row_bytes = p_.depth * p_.element;
    Chain::Failure failure = nullptr;
    ParallelFor(CeilDiv(many, kPiece), [&](int64_t begin, int64_t end) {
      std::byte* const scratch =
          KernelScratch(epilogue_.scratch_bytes() + kMaxFew * kPiece * p_.element);
      std::byte* const sums = scratch + epilogue_.scratch_bytes();
      for (int64_t first = begin * kPiece; first < end * kPiece; first += kPiece) {
        const int64_t count = std::min(kPiece, many - first);
        const Matrix matrix{frame.At(few_rows ? b_ : a_) + first * row_bytes, p_.depth, 1};
        for (int64_t i = 0; i < std::min(p_.rows, p_.columns); ++i) {
          kernels_.dots(frame.At(few_rows ? a_ : b_) + i * row_bytes, matrix, count, p_.depth,
                        sums + i * (few_rows ? count : 1) * p_.element, few_rows ? 1 : p_.columns);
        }
        const Chain::Region region = few_rows ? Chain::Region{0, 0, p_.rows, first, count}
                                              : Chain::Region{0, first, count, 0, p_.columns};
        epilogue_.Run(frame, region, {sums, region.columns, false}, scratch, failure);
      }
    });
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kMaxFew = 4;
  static constexpr int64_t kPiece = 64;

  MatMulProblem p_;
  const MatMulKernels& kernels_;
  Chain epilogue_;
  Location a_;
  Location b_;
};

// The gradient of a small weight over many examples. Threads share out the examples, which each has
// in its cache already, in parts that depend on the shapes alone.
class DeepProductStep : public Step {
 public:
  static bool Suits(const MatMulProblem& p) {
    constexpr int64_t kMaxSums = 4096;
    return p.batches == 1 && p.transpose_a && !p.transpose_b && p.depth >= 2 * kSlab &&
           p.rows * RoundUp(p.columns, kSplatElements) <= kMaxSums;
  }

  DeepProductStep(const StepSource& source, const MatMulProblem& problem, Chain epilogue)
      : Step(source, problem.Nanoseconds()),
        p_(problem),
        kernels_(FindMatMulKernels(p_.dtype)),
        add_(FindElementwiseKernel(Op::kAdd, p_.dtype)),
        epilogue_(std::move(epilogue)),
        a_(source.operand(0)),
        b_(source, p_, kSlab),
        parts_(
            std::min<int64_t>(std::bit_floor(static_cast<uint64_t>(p_.depth / kSlab)), kMaxParts)),
        stride_(RoundUp(p_.columns, kernels_.lanes)) {}

  absl::Status Run(const Frame& frame) const override {
    const int64_t part_bytes = p_.rows * stride_ * p_.element;
    GW_ASSIGN_OR_RETURN(const Buffer::Ptr sums, Buffer::Allocate(parts_ * part_bytes));
    ParallelFor(parts_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        Sum(frame, p_.depth * part / parts_, p_.depth * (part + 1) / parts_,
            sums->data() + part * part_bytes);
      }
    });
    GW_RETURN_IF_ERROR(CheckNotStopped(frame.stop));
    const BlockOperand total{sums->data(), stride_, false};
    for (int64_t part = 1; part < parts_; ++part) {
      const BlockOperand operands[] = {total, total, {total.data + part * part_bytes, 0, false}};
      add_(operands, 1, p_.rows * stride_);
    }
    Chain::Failure failure = nullptr;
    epilogue_.Run(frame, {0, 0, p_.rows, 0, p_.columns}, total,
                  KernelScratch(epilogue_.scratch_bytes()), failure);
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kSlab = 256;
  static constexpr int64_t kMaxParts = 32;

  void Sum(const Frame& frame, int64_t begin, int64_t end, std::byte* sums) const {
    std::byte* const scratch = KernelScratch(b_.ScratchBytes(p_.columns));
    for (int64_t k = begin; k < end && !frame.stop.stop_requested(); k += kSlab) {
      const int64_t depth = std::min(kSlab, end - k);
      kernels_.multiply(p_.A(frame.At(a_), 0, 0, k),
                        b_.Get(b_.Bind(frame), {0, k, depth, 0, p_.columns}, scratch),
                        {p_.rows, p_.columns, depth, k > begin}, sums, stride_);
    }
  }

  MatMulProblem p_;
  const MatMulKernels& kernels_;
  ElementwiseKernel add_;
  Chain epilogue_;
  Location a_;
  PanelSource b_;
  int64_t parts_;
  int64_t stride_;
};

// One call of the kernel and one block of the epilogue, on one thread: choosing tiles would take as
// long as the arithmetic.
class SmallProductStep : public Step {
 public:
  static bool Suits(const StepSource& source, const MatMulProblem& p) {
    return p.batches == 1 && p.depth * p.element <= kMaxSlabBytes &&
           p.rows * RoundUp(p.columns, kSplatElements) <= Chain::kBlockElements &&
           source.pool.ThreadsFor(p.Nanoseconds()) == 1 &&
           p.depth * p.columns * p.element <= kMaxBlockBytes;
  }

  SmallProductStep(const StepSource& source, const MatMulProblem& problem, Chain epilogue)
      : Step(source, problem.Nanoseconds() + epilogue.nanoseconds()),
        kernels_(FindMatMulKernels(problem.dtype)),
        epilogue_(std::move(epilogue)),
        extent_{problem.rows, problem.columns, problem.depth, false},
        a_(source.operand(0)),
        a_strides_(problem.A(nullptr, 0, 0, 0)),
        b_(source, problem, problem.depth),
        stride_(RoundUp(problem.columns, kernels_.lanes)),
        panels_offset_(epilogue_.scratch_bytes() + Chain::kBlockElements * problem.element),
        scratch_bytes_(panels_offset_ + b_.ScratchBytes(problem.columns)) {}

  absl::Status Run(const Frame& frame) const override {
    GW_ASSIGN_OR_RETURN(const PanelSource::Bound b, b_.BindPacked(frame));
    std::byte* const scratch = KernelScratch(scratch_bytes_);
    std::byte* const sums = scratch + epilogue_.scratch_bytes();
    kernels_.multiply(
        {frame.At(a_), a_strides_.row_stride, a_strides_.column_stride},
        b_.Get(b, {0, 0, extent_.depth, 0, extent_.columns}, scratch + panels_offset_), extent_,
        sums, stride_);
    Chain::Failure failure = nullptr;
    epilogue_.Run(frame, {0, 0, extent_.rows, 0, extent_.columns}, {sums, stride_, false}, scratch,
                  failure);
    return Chain::ToStatus(failure);
  }

 private:
  const MatMulKernels& kernels_;
  Chain epilogue_;
  ProductExtent extent_;
  Location a_;
  Matrix a_strides_;
  PanelSource b_;
  int64_t stride_;
  int64_t panels_offset_;  // In scratch, after the epilogue's and the sums.
  int64_t scratch_bytes_;
};

}  // namespace

StepPtr MakeThinMatMulStep(const StepSource& source, const MatMulProblem& problem) {
  if (DotProductStep::Suits(problem))
    return std::make_unique<DotProductStep>(source, problem, Chain(source));
  if (DeepProductStep::Suits(problem))
    return std::make_unique<DeepProductStep>(source, problem, Chain(source));
  if (SmallProductStep::Suits(source, problem))
    return std::make_unique<SmallProductStep>(source, problem, Chain(source));
  return nullptr;
}

}  // namespace gradwire::cpu
