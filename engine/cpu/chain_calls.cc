#include "engine/cpu/chain_calls.h"

#include <algorithm>
#include <optional>

#include "engine/cpu/kernels/joint.h"

namespace gradwire::cpu {
namespace {

using Ids = absl::Span<const ValueId>;

// For four-byte elements.
double NanosecondsPerElement(Op op) {
  switch (op) {
    case Op::kPow:
      return 2;
    case Op::kExp:
    case Op::kLog:
    case Op::kLog1p:
    case Op::kSin:
    case Op::kCos:
    case Op::kErf:
    case Op::kSigmoid:
    case Op::kTanh:
    case Op::kSoftplus:
    case Op::kSwish:
    case Op::kSwishSlope:
    case Op::kGelu:
    case Op::kGeluSlope:
    case Op::kGeluTanh:
    case Op::kGeluTanhSlope:
    case Op::kSqrt:
    case Op::kDiv:
    case Op::kAdamUpdate:
      return 0.35;
    default:
      return 0.08;
  }
}

bool StartsWith(const Program& program, Ids chain, std::initializer_list<Op> ops) {
  return std::ranges::equal(chain.subspan(0, ops.size()), ops, {},
                            [&](ValueId id) { return program[id].op; });
}

std::optional<ChainCall> SiluAndSlopeCall(const Program& program, Ids chain) {
  if (!StartsWith(program, chain, {Op::kSwish, Op::kSwishSlope})) return std::nullopt;
  const Instruction& swish = program[chain[0]];
  const Tensor& beta = program[swish.operands[1]].constant;
  if (program[chain[1]].operands != swish.operands || !beta || beta.size() != 1 ||
      beta.DoubleAt(0) != 1) {
    return std::nullopt;
  }
  return ChainCall{FindJointKernel(Joint::kSiluAndSlope, swish.type.dtype),
                   chain.first(2),
                   chain.first(2),
                   {swish.operands[0]}};
}

std::optional<ChainCall> AdamCall(const Program& program, Ids chain) {
  if (!StartsWith(program, chain, {Op::kMoment, Op::kSquareMoment, Op::kAdamUpdate})) {
    return std::nullopt;
  }
  const auto& mean = program[chain[0]].operands;
  const auto& square = program[chain[1]].operands;
  const auto& update = program[chain[2]].operands;
  const std::vector<ValueId> operands = {mean[1], mean[0],   square[0], update[0], mean[2],
                                         mean[3], square[2], square[3], update[3], update[4]};
  const auto is_scalar = [&](ValueId id) { return program[id].type.size() == 1; };
  if (square[1] != mean[1] || update[1] != chain[0] || update[2] != chain[1] ||
      !std::ranges::all_of(Ids(operands).subspan(4), is_scalar) ||
      std::ranges::find_first_of(operands, chain.first(2)) != operands.end()) {
    return std::nullopt;
  }
  return ChainCall{FindJointKernel(Joint::kAdam, program[chain[0]].type.dtype), chain.first(3),
                   chain.first(3), operands};
}

// Two instructions, if only the second reads the first.
std::optional<ChainCall> PairCall(const StepSource& source, Ids chain) {
  if (chain.size() < 2 || std::ranges::contains(source.group.results, chain[0])) {
    return std::nullopt;
  }
  const Program& program = source.program;
  const Instruction& first = program[chain[0]];
  const Instruction& second = program[chain[1]];
  const ElementwiseKernel kernel = FindPairKernel(first.op, second.op, first.type.dtype);
  const auto reads_first = [&](ValueId id) {
    return std::ranges::contains(program[id].operands, chain[0]);
  };
  if (kernel == nullptr || std::ranges::count(second.operands, chain[0]) != 1 ||
      std::ranges::any_of(chain.subspan(2), reads_first) ||
      std::ranges::any_of(source.group.sums, reads_first)) {
    return std::nullopt;
  }
  ChainCall call{kernel, chain.first(2), chain.subspan(1, 1), {std::from_range, first.operands}};
  std::ranges::remove_copy(second.operands, std::back_inserter(call.operands), chain[0]);
  return call;
}

}  // namespace

ChainCall NextCall(const StepSource& source, Ids rest) {
  const Program& program = source.program;
  const Instruction& first = program[rest[0]];
  ChainCall call = SiluAndSlopeCall(program, rest)
                       .or_else([&] { return AdamCall(program, rest); })
                       .or_else([&] { return PairCall(source, rest); })
                       .value_or(ChainCall{KernelOf(program, first),
                                           rest.first(1),
                                           rest.first(1),
                                           {std::from_range, first.operands}});
  const int64_t bytes = first.type.size() * SizeOf(program[call.operands.back()].type.dtype);
  for (const ValueId id : call.members) {
    call.nanoseconds += NanosecondsPerElement(program[id].op) * static_cast<double>(bytes) / 4;
  }
  return call;
}

}  // namespace gradwire::cpu
