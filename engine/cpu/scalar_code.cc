#include "engine/cpu/scalar_code.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

namespace gradwire::cpu {
namespace {

template <typename T>
T MulAdd(T a, T b, T c, bool zero_wins) {
  const T product = a * b;
  if (std::isnan(product)) [[unlikely]] {
    if (zero_wins && (a == 0 || b == 0)) return T{0} + c;
  }
  return product + c;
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

ScalarCode::ScalarCode() {
  while (register_count_ < 1 + 2 * kConstantCount) Append({});
}

ScalarCode::Register ScalarCode::Append(Operation operation) {
  operation.result = register_count_++;
  if (operation.code == Code::kNone || operation.code == Code::kCall) {
    depths_.push_back(0);
  } else {
    depths_.push_back(1 +
                      std::max({depths_[operation.a], depths_[operation.b], depths_[operation.c]}));
  }
  return operations_.emplace_back(operation).result;
}

ScalarCode::Register ScalarCode::Load(Location from, DType dtype) {
  return loads_.emplace_back(Transfer{from, Append({}), static_cast<int32_t>(SizeOf(dtype))}).place;
}

void ScalarCode::Store(Register from, Location to, DType dtype) {
  stores_.push_back({to, from, static_cast<int32_t>(SizeOf(dtype))});
}

ScalarCode::Operation ScalarCode::Arithmetic(Op op, bool is_double, Register x, Register y) {
  if (depths_[x] > depths_[y] && op != Op::kSub && op != Op::kDiv) std::swap(x, y);
  const Code code = is_double ? Code::kMulAdd64 : Code::kMulAdd32;
  const Register one = RegisterOf(kOne, is_double);
  const Register minus_one = RegisterOf(kMinusOne, is_double);
  const Register nothing = RegisterOf(kNothing, is_double);
  switch (op) {
    case Op::kAdd:
      // A sum takes in the product that made one of its terms.
      for (const auto& [term, other] : {std::pair(y, x), std::pair(x, y)}) {
        const Operation& product = operations_[term];
        if (product.code == code && product.c == nothing)
          return {code, product.zero_wins, product.a, product.b, other};
      }
      return {code, false, x, one, y};
    case Op::kSub:
      return {code, false, y, minus_one, x};
    case Op::kNeg:
      return {code, false, x, minus_one, nothing};
    case Op::kMul:
    case Op::kZeroMul:
      // The factor that is ready sooner takes the other's sign, which shortens the longest chain.
      if (const Operation late = operations_[y]; late.code == code && late.b == minus_one &&
                                                 late.c == nothing &&
                                                 depths_[x] < depths_[late.a]) {
        return {code, op == Op::kZeroMul, Append({code, false, x, minus_one, nothing}), late.a,
                nothing};
      }
      return {code, op == Op::kZeroMul, x, y, nothing};
    case Op::kDiv:
      return {is_double ? Code::kDiv64 : Code::kDiv32, false, x, y};
    default:
      return {};
  }
}

ScalarCode::Register ScalarCode::Compute(Op op, DType dtype, ElementwiseKernel kernel,
                                         absl::Span<const Register> operands,
                                         const Origin& origin) {
  if (op == Op::kAdd && operands[0] == kZero) return operands[1];
  if (op == Op::kAdd && operands[1] == kZero) return operands[0];
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) {
    const Operation own =
        Arithmetic(op, dtype == DType::kFloat64, operands.front(), operands.back());
    if (own.code != Code::kNone) return Append(own);
  }
  const Register result = Append({.code = Code::kCall, .a = static_cast<Register>(calls_.size())});
  Call& call = calls_.emplace_back(Call{kernel, {result}, origin});
  call.places.insert(call.places.end(), operands.begin(), operands.end());
  return result;
}

void ScalarCode::Finish() {
  std::vector<bool> needed(register_count_);
  for (const Transfer& store : stores_) needed[store.place] = true;
  for (const Operation& operation : std::views::reverse(operations_)) {
    if (!needed[operation.result]) continue;
    if (operation.code == Code::kCall) {
      for (const Register place : calls_[operation.a].places) needed[place] = true;
    } else {
      needed[operation.a] = needed[operation.b] = needed[operation.c] = true;
    }
  }
  depths_ = {};
  std::erase_if(operations_, [&](const Operation& each) {
    return each.code == Code::kNone || !needed[each.result];
  });
}

double ScalarCode::nanoseconds(bool as_machine_code) const {
  const size_t operations = 1 + loads_.size() + operations_.size() + stores_.size();
  return (as_machine_code ? 0.2 : 2) * static_cast<double>(operations) +
         20 * static_cast<double>(calls_.size());
}

ScalarCode::Number* ScalarCode::NewNumbers() const {
  auto* const numbers =
      reinterpret_cast<Number*>(KernelScratch(register_count_ * int64_t{sizeof(Number)}));
  numbers[kZero].f64 = 0;
  for (const Constant constant : {kOne, kMinusOne, kNothing}) {
    numbers[RegisterOf(constant, false)].f32 = static_cast<float>(kConstants[constant]);
    numbers[RegisterOf(constant, true)].f64 = kConstants[constant];
  }
  return numbers;
}

bool ScalarCode::RunCall(const Call& call, Number* numbers) {
  BlockOperand operands[kMaxElementwiseOperands + 1];
  BlockOperand* next = operands;
  for (const Register place : call.places)
    *next++ = {reinterpret_cast<std::byte*>(numbers + place), 0, false};
  return call.kernel(operands, 1, 1);
}

absl::Status ScalarCode::Run(const Frame& frame) const {
  Number* const n = NewNumbers();
  for (const Transfer& load : loads_) Move(n + load.place, frame.At(load.location), load.bytes);
  for (const auto& [code, zero_wins, a, b, c, result] : operations_) {
    if (code == Code::kMulAdd32) {
      n[result].f32 = MulAdd(n[a].f32, n[b].f32, n[c].f32, zero_wins);
    } else if (code == Code::kMulAdd64) {
      n[result].f64 = MulAdd(n[a].f64, n[b].f64, n[c].f64, zero_wins);
    } else if (code == Code::kDiv32) {
      n[result].f32 = n[a].f32 / n[b].f32;
    } else if (code == Code::kDiv64) {
      n[result].f64 = n[a].f64 / n[b].f64;
    } else if (!RunCall(calls_[a], n)) {
      return RunError(calls_[a].origin, kDivisionByZero);
    }
  }
  for (const Transfer& store : stores_)
    Move(frame.At(store.location), n + store.place, store.bytes);
  return absl::OkStatus();
}

}  // namespace gradwire::cpu
