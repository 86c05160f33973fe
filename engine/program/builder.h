// Builds Programs. The functions in ops.h are the usual way to add instructions.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/program/program.h"
#include "engine/tensor/status.h"

namespace gradwire {

class Builder;

// A value of the program under construction. References from its accessors last as long as the
// Builder. A default-constructed Value is absent: false when tested, and good for nothing else.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  bool operator==(const Value&) const = default;

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Instruction& instruction() const;
  Op op() const { return instruction().op; }
  Value operand(int index) const { return {builder_, instruction().operands[index]}; }
  const TensorType& type() const { return instruction().type; }
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  int64_t size() const { return type().size(); }

  // The number that every element equals, if the value is a constant of one element or a
  // broadcast of one.
  std::optional<double> uniform() const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = 0;
};

using Values = std::vector<Value>;
using ValueSpan = absl::Span<const Value>;

// The elements of `all` at `positions`, in that order.
template <typename T>
std::vector<T> Pick(const std::vector<T>& all, absl::Span<const int32_t> positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const int32_t position : positions) picked.push_back(all[position]);
  return picked;
}

// Merges equal instructions and simplifies as it goes (see simplify.h).
//
// The first error sticks, and from then on every operation gives a float32 scalar placeholder. So
// formulas need no checks between their steps, but code that indexes the shape of a value it has
// just built must test ok() first. Not thread-safe.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Value Input(TensorType type);
  Value Constant(Tensor tensor);
  Value Scalar(DType dtype, double value) { return Constant(Tensor::Scalar(dtype, value)); }

  // Adds an instruction whose operands and type the caller has checked.
  Value Emit(Op op, TensorType type, ValueSpan operands, Dims attributes = {});
  // See Op::kOverride.
  Value Override(ValueSpan operands, ProgramPtr rule);
  // Adds an instruction of another program, on new operands of the same shapes.
  Value Replay(const Instruction& instruction, ValueSpan operands);
  // Adds all of `program`, applied to `arguments`, and returns its outputs.
  Values Inline(const Program& program, ValueSpan arguments);
  Values Inline(const Routine& routine, ValueSpan arguments);

  // Labels the instructions added from now on.
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // Records an error unless there is one already, and returns the placeholder.
  Value Fail(absl::Status status);
  template <typename... Pieces>
  Value Invalid(const Pieces&... message) {
    return Fail(InvalidArgument(message...));
  }
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // Indexed by Value::id.
  const std::deque<Instruction>& instructions() const { return instructions_; }

  // The program that computes `outputs` from all the inputs so far. The builder stays usable.
  absl::StatusOr<ProgramPtr> Build(ValueSpan outputs) const;
  absl::StatusOr<Routine> BuildRoutine(ValueSpan results) const;
  // A program from `inputs`, which may be any values: nothing behind them is kept. Fails if the
  // outputs need an input that is not among them.
  absl::StatusOr<ProgramPtr> Extract(ValueSpan inputs, ValueSpan outputs) const;

 private:
  friend class Value;
  class Index;

  Value Intern(Instruction instruction);

  std::deque<Instruction> instructions_;
  std::unique_ptr<Index> index_;
  Values inputs_;
  Origin origin_;
  absl::Status status_;
};

// What an operation on `x` gives once its builder has failed.
inline Value Placeholder(Value x) { return x.builder().Fail(absl::OkStatus()); }

inline const Instruction& Value::instruction() const { return builder_->instructions_[id_]; }

}  // namespace gradwire
