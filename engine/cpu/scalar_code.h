// A register machine for work on single numbers, where a call to a vector kernel would cost ten
// times the arithmetic. It has the commonest operations itself, and calls the kernels for the rest.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/step.h"

namespace gradwire::cpu {

// Every load comes before the first operation, and every store after the last.
class ScalarCode {
 public:
  using Register = uint32_t;  // Each is written once.

  Register Load(Location from, DType dtype);
  void Store(Register from, Location to, DType dtype);
  // `dtype` is that of the last operand.
  Register Compute(Op op, DType dtype, ElementwiseKernel kernel,
                   absl::Span<const Register> operands, const Origin& origin);
  // All bits clear, which is zero in every dtype.
  static constexpr Register kZero = 0;

  double nanoseconds() const;
  absl::Status Run(const Frame& frame) const;

 private:
  enum class Code : uint32_t;
  union Number;

  struct Operation {
    Code code;
    Register a;  // For a call, its position in `calls_`.
    Register b;
    Register result;
  };
  struct Transfer {
    Location location;
    Register place;
    int32_t bytes;
  };
  struct Call {
    ElementwiseKernel kernel;
    absl::InlinedVector<Register, kMaxElementwiseOperands + 1> places;  // The result comes first.
    Origin origin;
  };

  static bool RunCall(const Call& call, Number* numbers);

  Register register_count_ = kZero + 1;
  std::vector<Transfer> loads_;
  std::vector<Operation> operations_;
  std::vector<Call> calls_;
  std::vector<Transfer> stores_;
};

}  // namespace gradwire::cpu
