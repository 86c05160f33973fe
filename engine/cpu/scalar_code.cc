#include "engine/cpu/scalar_code.h"

#include <cstring>

namespace gradwire::cpu {
namespace {

// The operations that the machine has itself, as X(op, formula of a and b), for both float types.
#define GRADWIRE_SCALAR_OPS(X) \
  X(Add, a + b)                \
  X(Sub, a - b)                \
  X(Mul, (a * b))              \
  X(Div, a / b)                \
  X(Neg, -b)                   \
  X(ZeroMul, ZeroMul(a, b))

template <typename T>
T ZeroMul(T a, T b) {
  const T product = a * b;
  if (product == product) [[likely]]
    return product;
  return a == 0 || b == 0 ? 0 : product;
}

void Move(void* to, const void* from, int32_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

enum class ScalarCode::Code : uint32_t {
#define GRADWIRE_CODES(op, formula) k##op##32, k##op##64,
  GRADWIRE_SCALAR_OPS(GRADWIRE_CODES) kAddInteger,
  kCall
#undef GRADWIRE_CODES
};

union ScalarCode::Number {
  uint64_t bits;
  float f32;
  double f64;
};

ScalarCode::Register ScalarCode::Load(Location from, DType dtype) {
  loads_.push_back({from, register_count_, static_cast<int32_t>(SizeOf(dtype))});
  return register_count_++;
}

void ScalarCode::Store(Register from, Location to, DType dtype) {
  stores_.push_back({to, from, static_cast<int32_t>(SizeOf(dtype))});
}

ScalarCode::Register ScalarCode::Compute(Op op, DType dtype, ElementwiseKernel kernel,
                                         absl::Span<const Register> operands,
                                         const Origin& origin) {
  if (op == Op::kAdd && operands[0] == kZero) return operands[1];
  if (op == Op::kAdd && operands[1] == kZero) return operands[0];
  Operation operation{Code::kCall, operands.front(), operands.back(), register_count_++};
#define GRADWIRE_CHOOSE(name, formula)                                                   \
  if (op == Op::k##name && dtype == DType::kFloat32) operation.code = Code::k##name##32; \
  if (op == Op::k##name && dtype == DType::kFloat64) operation.code = Code::k##name##64;
  GRADWIRE_SCALAR_OPS(GRADWIRE_CHOOSE)
#undef GRADWIRE_CHOOSE
  if (op == Op::kAdd && dtype == DType::kInt64) operation.code = Code::kAddInteger;
  if (operation.code == Code::kCall) {
    operation.a = calls_.size();
    Call& call = calls_.emplace_back(Call{kernel, {operation.result}, origin});
    call.places.insert(call.places.end(), operands.begin(), operands.end());
  }
  operations_.push_back(operation);
  return operation.result;
}

double ScalarCode::nanoseconds() const {
  return static_cast<double>(2 * (loads_.size() + operations_.size() + stores_.size()) +
                             20 * calls_.size());
}

bool ScalarCode::RunCall(const Call& call, Number* numbers) {
  BlockOperand operands[kMaxElementwiseOperands + 1];
  BlockOperand* next = operands;
  for (const Register place : call.places)
    *next++ = {reinterpret_cast<std::byte*>(numbers + place), 0, false};
  return call.kernel(operands, 1, 1);
}

absl::Status ScalarCode::Run(const Frame& frame) const {
  auto* const numbers =
      reinterpret_cast<Number*>(KernelScratch(register_count_ * int64_t{sizeof(Number)}));
  numbers[kZero].bits = 0;
  for (const Transfer& load : loads_)
    Move(numbers + load.place, frame.At(load.location), load.bytes);
  for (const Operation& operation : operations_) {
    switch (operation.code) {
#define GRADWIRE_CASE(code, field, formula)                     \
  case Code::code: {                                            \
    [[maybe_unused]] const auto a = numbers[operation.a].field; \
    const auto b = numbers[operation.b].field;                  \
    numbers[operation.result].field = formula;                  \
    break;                                                      \
  }
#define GRADWIRE_CASES(op, formula) \
  GRADWIRE_CASE(k##op##32, f32, formula) GRADWIRE_CASE(k##op##64, f64, formula)
      GRADWIRE_SCALAR_OPS(GRADWIRE_CASES)
      GRADWIRE_CASE(kAddInteger, bits, a + b)
#undef GRADWIRE_CASES
#undef GRADWIRE_CASE
      case Code::kCall:
        if (!RunCall(calls_[operation.a], numbers))
          return RunError(calls_[operation.a].origin, kDivisionByZero);
    }
  }
  for (const Transfer& store : stores_)
    Move(frame.At(store.location), numbers + store.place, store.bytes);
  return absl::OkStatus();
}

}  // namespace gradwire::cpu
