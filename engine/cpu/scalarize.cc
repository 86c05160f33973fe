#include "engine/cpu/scalarize.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace gradwire::cpu {
namespace {

using Register = ScalarCode::Register;
using Registers = absl::InlinedVector<Register, kMaxElementwiseOperands>;

class Scalarizer {
 public:
  Scalarizer(const Program& program, absl::Span<const Location> locations)
      : program_(program), locations_(locations) {}

  ScalarCode Run(absl::Span<const ValueId> instructions, absl::Span<const ScalarResult> results) {
    for (const ValueId id : instructions) {
      const Registers elements = Lower(program_[id]);
      for (int64_t i = 0; i < std::ssize(elements); ++i) registers_[{id, i}] = elements[i];
    }
    for (const auto& [id, location] : results) {
      for (int64_t i = 0; i < program_[id].type.size(); ++i) {
        code_.Store(Element(id, i), Advanced(location, id, i), program_[id].type.dtype);
      }
    }
    code_.Finish();
    return std::move(code_);
  }

 private:
  Location Advanced(Location location, ValueId id, int64_t index) const {
    location.offset += index * SizeOf(program_[id].type.dtype);
    return location;
  }

  Register Element(ValueId id, int64_t index) {
    const auto [entry, added] = registers_.try_emplace({StorageOf(program_, id), index});
    if (added)
      entry->second = code_.Load(Advanced(locations_[StorageOf(program_, id)], id, index),
                                 program_[id].type.dtype);
    return entry->second;
  }

  Register Combine(Op op, DType dtype, Register a, Register b) {
    return code_.Compute(op, dtype, FindElementwiseKernel(op, dtype), {a, b}, nullptr);
  }

  // For each element of the smaller side of a Slice, Unslice, Gather or ScatterAdd, its position in
  // the larger.
  Dims Selection(const Instruction& instruction, const TensorType& table,
                 const TensorType& part) const {
    const Dims& attributes = instruction.attributes;
    const AxisSplit split(table.shape, attributes[0]);
    const int64_t count = part.size() / split.outer / split.inner;
    Dims positions;
    for (int64_t i = 0; i < part.size(); ++i) {
      const int64_t place = i / split.inner % count;
      const int64_t row = instruction.operands.size() == 1
                              ? attributes[1] + place * attributes[2]
                              : program_[instruction.operands[1]].constant.values<int64_t>()[place];
      const int64_t outer = i / split.inner / count;
      positions.push_back((outer * split.length + (row < 0 ? row + split.length : row)) *
                              split.inner +
                          i % split.inner);
    }
    return positions;
  }

  Register Reduced(const Instruction& reduction, int64_t index) {
    const ValueId x = reduction.operands[0];
    const AxisSplit split(program_[x].type.shape, reduction.attributes[0], reduction.attributes[1]);
    const Op op = reduction.op == Op::kReduceSum   ? Op::kAdd
                  : reduction.op == Op::kReduceMax ? Op::kMax
                                                   : Op::kMin;
    const int64_t first = index / split.inner * split.length * split.inner + index % split.inner;
    Register result = Element(x, first);
    for (int64_t j = 1; j < split.length; ++j) {
      result = Combine(op, reduction.type.dtype, result, Element(x, first + j * split.inner));
    }
    return result;
  }

  Register Multiplied(const Instruction& product, int64_t index) {
    const Dims& shape = product.type.shape;
    const int64_t columns = shape.back();
    const int64_t rows = shape[shape.size() - 2];
    const auto at = [&](int side, int64_t row, int64_t column) {
      const TensorType& type = program_[product.operands[side]].type;
      if (product.attributes[side] != 0) std::swap(row, column);
      const int64_t batch = type.rank() == 2 ? 0 : index / columns / rows;
      return Element(product.operands[side],
                     (batch * type.shape[type.rank() - 2] + row) * type.shape.back() + column);
    };
    const Dims& a = program_[product.operands[0]].type.shape;
    Register sum = ScalarCode::kZero;
    for (int64_t k = 0; k < a[a.size() - 1 - product.attributes[0]]; ++k) {
      const Register left = at(0, index / columns % rows, k);
      const Register term = Combine(Op::kMul, product.type.dtype, left, at(1, k, index % columns));
      sum = Combine(Op::kAdd, product.type.dtype, sum, term);
    }
    return sum;
  }

  Register Joined(const Instruction& concat, int64_t index) {
    const AxisSplit split(concat.type.shape, concat.attributes[0]);
    int64_t place = index % (split.length * split.inner);
    for (const ValueId* part = concat.operands.data();; ++part) {
      const int64_t width = program_[*part].type.size() / split.outer;
      if (place < width)
        return Element(*part, index / (split.length * split.inner) * width + place);
      place -= width;
    }
  }

  Register Transposed(const Instruction& transpose, int64_t index) {
    const Dims dense = StridesOf(program_[transpose.operands[0]].type.shape);
    Dims strides;
    for (const int64_t axis : transpose.attributes) strides.push_back(dense[axis]);
    return Element(transpose.operands[0], OffsetOf(index, transpose.type.shape, strides));
  }

  Register Pointwise(const Instruction& link, int64_t index) {
    const Dims& shape = link.type.shape;
    Registers operands;
    for (const ValueId id : link.operands) {
      operands.push_back(
          Element(id, OffsetOf(index, shape, BroadcastStrides(program_[id].type.shape, shape))));
    }
    if (link.op == Op::kBroadcast) return operands[0];
    return code_.Compute(link.op, link.type.dtype, KernelOf(program_, link), operands, link.origin);
  }

  Registers Lower(const Instruction& instruction) {
    const ValueId x = instruction.operands[0];
    Registers results(instruction.type.size(), ScalarCode::kZero);
    auto each = &Scalarizer::Pointwise;
    switch (instruction.op) {
      case Op::kSlice:
      case Op::kGather:
        std::ranges::transform(Selection(instruction, program_[x].type, instruction.type),
                               results.begin(),
                               [&](int64_t position) { return Element(x, position); });
        return results;
      case Op::kUnslice:
      case Op::kScatterAdd:
        for (int64_t i = 0;
             const int64_t position : Selection(instruction, instruction.type, program_[x].type)) {
          results[position] =
              Combine(Op::kAdd, instruction.type.dtype, results[position], Element(x, i++));
        }
        return results;
      case Op::kReduceSum:
      case Op::kReduceMax:
      case Op::kReduceMin:
        each = &Scalarizer::Reduced;
        break;
      case Op::kMatMul:
        each = &Scalarizer::Multiplied;
        break;
      case Op::kConcat:
        each = &Scalarizer::Joined;
        break;
      case Op::kTranspose:
        each = &Scalarizer::Transposed;
        break;
      default:
        break;
    }
    for (int64_t i = 0; i < std::ssize(results); ++i) results[i] = (this->*each)(instruction, i);
    return results;
  }

  const Program& program_;
  absl::Span<const Location> locations_;
  ScalarCode code_;
  absl::flat_hash_map<std::pair<ValueId, int64_t>, Register> registers_;
};

}  // namespace

ScalarCode Scalarize(const Program& program, absl::Span<const ValueId> instructions,
                     absl::Span<const Location> locations, absl::Span<const ScalarResult> results) {
  return Scalarizer(program, locations).Run(instructions, results);
}

}  // namespace gradwire::cpu
