// One kernel call of a CPU plan, with its sizes and addresses worked out ahead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "absl/status/status.h"
#include "engine/compile/fusion.h"
#include "engine/compile/memory_plan.h"
#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/thread_pool.h"

namespace gradwire::cpu {

// The memory of one run.
struct Frame {
  struct Block {
    std::byte* data;
    Buffer* buffer;  // For an input or a constant; otherwise null.
  };
  const Block* blocks;
  // A step that can take long returns early once this is requested. The plan reports it.
  const std::stop_token& stop;

  std::byte* At(Location location) const { return blocks[location.block].data + location.offset; }
};

// What a step is made from. Only the pool outlives the step's constructor.
struct StepSource {
  const Program& program;
  const Group& group;
  const MemoryPlan& memory;
  const ThreadPool& pool;

  const Instruction& anchor() const { return program[group.anchor.value()]; }
  const TensorType& operand_type(size_t index) const {
    return program[anchor().operands[index]].type;
  }
  Location operand(size_t index) const { return memory.locations[anchor().operands[index]]; }
  Location result() const { return memory.locations[group.anchor.value()]; }
};

// Immutable, so that a plan can run on many threads at once.
class Step {
 public:
  virtual ~Step() = default;
  virtual absl::Status Run(const Frame& frame) const = 0;

  // A rough time on one thread. It decides whether threads pay, and never changes a result.
  double nanoseconds() const { return nanoseconds_; }

 protected:
  Step(const StepSource& source, double nanoseconds)
      : pool_(source.pool), nanoseconds_(nanoseconds) {}

  template <typename Body>
  void ParallelFor(int64_t count, const Body& body) const {
    pool_.For(count, nanoseconds_, body);
  }

 private:
  const ThreadPool& pool_;
  double nanoseconds_;
};

using StepPtr = std::unique_ptr<const Step>;

StepPtr MakeChainStep(const StepSource& source);
StepPtr MakeScalarStep(const StepSource& source);
StepPtr MakeMatMulStep(const StepSource& source);
StepPtr MakeReduceStep(const StepSource& source);
StepPtr MakeSoftmaxStep(const StepSource& source);
StepPtr MakeLayoutStep(const StepSource& source);
StepPtr MakeIndexingStep(const StepSource& source);
StepPtr MakeOrderingStep(const StepSource& source);
StepPtr MakeBitCastStep(const StepSource& source);
StepPtr MakeWindowStep(const StepSource& source);
StepPtr MakeLayerStep(const StepSource& source);
// The one of those that fits the group.
StepPtr MakeStep(const StepSource& source);

// The kernel of a chain's link: an element-wise instruction, or the copy that a Broadcast is.
ElementwiseKernel KernelOf(const Program& program, const Instruction& link);

// The time to read and write this many bytes in cache.
inline double CopyNanoseconds(int64_t bytes) { return static_cast<double>(bytes) / 25; }

// A shape as three sizes: before, within and after a run of axes.
struct AxisSplit {
  AxisSplit(DimSpan shape, int64_t first_axis, int64_t axis_count = 1);

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Where a step finds the elements of a tensor, or of a slice of one.
struct View {
  Location location;
  Dims strides;
};
inline View Whole(Location location, const TensorType& type) {
  return {location, StridesOf(type.shape)};
}
// `slice` is {axis, start, step}.
View Sliced(Location location, const TensorType& type, DimSpan slice);

// Merges neighbouring axes wherever every list of strides runs on evenly from one to the next, and
// drops axes of size 1. Pads the front with such axes, up to `min_rank`.
void CollapseAxes(Dims& shape, absl::Span<Dims> strides, size_t min_rank);

// The offset of the element at row-major position `index` of `shape`.
int64_t OffsetOf(int64_t index, DimSpan shape, DimSpan strides);

// Why an element-wise kernel fails.
inline constexpr absl::string_view kDivisionByZero = "integer division by zero";

// An INVALID_ARGUMENT that names the node behind an instruction.
absl::Status RunError(const Origin& origin, absl::string_view message);

// Fails if any of `indices` is outside [low, high).
absl::Status CheckIndices(DimSpan indices, int64_t low, int64_t high, const Origin& origin,
                          absl::string_view noun);

}  // namespace gradwire::cpu
