// The stack of interpreters that every computation runs under.
//
// A computation is host code that runs Programs on Vars, through a Level. At the bottom of the
// stack a level either runs each program on the device, or joins them all into one to be compiled
// (see runtime.h). A Tape on top records what runs. As a Tape's backward pass also goes through the
// level below it, another Tape there gives the next order.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/program/builder.h"
#include "engine/runtime/plan_cache.h"

namespace gradwire {

class Level;

// A tensor, a value of the program being staged, or one of those as some level follows it.
class Var {
 public:
  struct Tracer;

  Var() = default;  // Absent: false when tested.
  explicit Var(Tensor tensor) : data_(std::move(tensor)) {}
  explicit Var(Value staged) : data_(staged) {}
  explicit Var(Tracer tracer);

  explicit operator bool() const { return data_.index() != 0; }
  const TensorType& type() const;

  // What lies under all the tracers. Each is null if it is the other.
  const Tensor* tensor() const { return std::get_if<Tensor>(&Innermost().data_); }
  const Value* staged() const { return std::get_if<Value>(&Innermost().data_); }
  // Null unless the outermost tracer belongs to `level`.
  const Tracer* TracerOf(const Level& level) const;

 private:
  using TracerPtr = std::shared_ptr<const Tracer>;
  const Var& Innermost() const;

  std::variant<std::monostate, Tensor, Value, TracerPtr> data_;
};

struct Var::Tracer {
  const Level* level;
  Var inner;  // The value as the level below knows it.
  int32_t slot;
};

using Vars = std::vector<Var>;
using VarSpan = absl::Span<const Var>;

// Not thread-safe: each call has its own stack of levels.
class Level {
 public:
  virtual ~Level() = default;

  virtual absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) = 0;

  // Runs a formula on `arguments`. With their types, `key` must identify it.
  using Formula = absl::FunctionRef<Values(Builder&, ValueSpan)>;
  absl::StatusOr<Vars> Apply(CacheKey key, VarSpan arguments, Formula formula);
  // A tensor with `value` in every element.
  absl::StatusOr<Var> Fill(const TensorType& type, int64_t value);

  // The result of `make`, which returns a StatusOr of a shared_ptr to something with a Footprint().
  // It is remembered under `key`, unless the computation is being staged and so runs only once.
  template <typename Make, typename Result = std::invoke_result_t<Make>>
  Result Memoize(const CacheKey& key, const Make& make) {
    using Object = typename Result::value_type::element_type;
    if (cache_ == nullptr) return make();
    if (auto found = cache_->Find<Object>(key)) return found;
    Result made = make();
    if (made.ok()) cache_->Insert(key, owner_, *made, (*made)->Footprint());
    return made;
  }

 protected:
  Level(PlanCache* cache, uint64_t owner) : cache_(cache), owner_(owner) {}
  Level(const Level& below) = default;

 private:
  PlanCache* cache_;
  uint64_t owner_;
};

}  // namespace gradwire
