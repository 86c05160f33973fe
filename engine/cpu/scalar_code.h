// A register machine for work on single numbers, where a call to a vector kernel would cost ten
// times the arithmetic.
//
// Choosing an operation costs more than doing it, so sums, differences, products and negations are
// all one operation, a * b + c, which rounds twice and so gives what the kernels do. Division
// aside, the rest is left to the kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/step.h"

namespace gradwire::cpu {

// Every load comes before the first operation, and every store after the last.
class ScalarCode {
 public:
  using Register = uint32_t;  // Each is written once.
  // All bits clear, which is zero in every dtype.
  static constexpr Register kZero = 0;

  ScalarCode();

  Register Load(Location from, DType dtype);
  void Store(Register from, Location to, DType dtype);
  // `dtype` is that of the result.
  Register Compute(Op op, DType dtype, ElementwiseKernel kernel,
                   absl::Span<const Register> operands, const Origin& origin);
  // Drops what no store needs. Nothing may be added after it.
  void Finish();

  double nanoseconds(bool as_machine_code = false) const;
  int64_t Footprint() const { return register_count_ * int64_t{2 * sizeof(Operation)}; }
  absl::Status Run(const Frame& frame) const;

 private:
  friend class LoopAssembler;
  friend class MachineLoop;

  enum class Code : uint8_t { kNone, kMulAdd32, kMulAdd64, kDiv32, kDiv64, kCall };
  union Number {
    float f32;
    double f64;
  };

  // The registers after kZero hold these in float32, and then in float64. Adding -0 changes
  // nothing.
  enum Constant : uint8_t { kOne, kMinusOne, kNothing, kConstantCount };
  static constexpr double kConstants[kConstantCount] = {1, -1, -0.0};
  static constexpr Register RegisterOf(Constant constant, bool is_double) {
    return 1 + constant + (is_double ? kConstantCount : 0);
  }

  struct Operation {
    Code code = Code::kNone;
    bool zero_wins = false;  // The product is a ZeroMul.
    Register a = kZero;      // For a call, its position in `calls_`.
    Register b = kZero;
    Register c = kZero;
    Register result = kZero;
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

  Register Append(Operation operation);
  // Code::kNone if the machine has no such operation.
  Operation Arithmetic(Op op, bool is_double, Register x, Register y);
  // This thread's memory for the registers, with the constants in place.
  Number* NewNumbers() const;
  static bool RunCall(const Call& call, Number* numbers);

  std::vector<Operation> operations_;  // Until Finish, one for each register.
  std::vector<int32_t> depths_;        // Likewise: the arithmetic that it has to wait for.
  Register register_count_ = 0;
  std::vector<Transfer> loads_;
  std::vector<Call> calls_;
  std::vector<Transfer> stores_;
};

}  // namespace gradwire::cpu
