// BitCast, which copies.

#include <cstring>

#include "engine/cpu/step.h"

namespace gradwire::cpu {
namespace {

class BitCastStep : public Step {
 public:
  explicit BitCastStep(const StepSource& source)
      : Step(source, CopyNanoseconds(2 * source.anchor().type.bytes())),
        bytes_(source.anchor().type.bytes()),
        from_(source.operand(0)),
        to_(source.result()) {}

  absl::Status Run(const Frame& frame) const override {
    std::memmove(frame.At(to_), frame.At(from_), bytes_);
    return absl::OkStatus();
  }

 private:
  int64_t bytes_;
  Location from_;
  Location to_;
};

}  // namespace

StepPtr MakeBitCastStep(const StepSource& source) { return std::make_unique<BitCastStep>(source); }

}  // namespace gradwire::cpu
