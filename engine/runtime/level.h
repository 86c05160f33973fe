// The stack of interpreters that every computation runs under.
//
// A computation is host code that runs Programs on Vars, through a Level. At the bottom of the
// stack a level either runs each program on the device (EagerLevel) or joins them all into one, to
// be compiled (StagingLevel). Each level above transforms a program and hands it down: Tape for
// reverse mode, JvpLevel for forward mode, BatchLevel for many values at once. All that a level
// runs goes through the one below, so stacking them gives every order, through any branch or loop.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/program/builder.h"
#include "engine/program/loop_body.h"
#include "engine/runtime/plan_cache.h"

namespace gradwire {

class Level;

// A tensor, a value of the program being staged, or one of those as some level follows it. A level
// takes the Vars of any level below it as constants.
class Var {
 public:
  struct Tracer;

  Var() = default;  // Absent: false when tested.
  explicit Var(Tensor tensor) : data_(std::move(tensor)) {}
  explicit Var(Value staged) : data_(staged) {}
  explicit Var(Tracer tracer);

  explicit operator bool() const { return data_.index() != 0; }
  const TensorType& type() const;

  // The contents, for the host to decide on. Fails with NeedsData if there is no one answer yet:
  // the value is batched, or staged and not a constant.
  absl::StatusOr<Tensor> Read() const;

  // For the levels. Each is null unless the Var is of that kind on the outside.
  const Tensor* tensor() const { return std::get_if<Tensor>(&data_); }
  const Value* staged() const { return std::get_if<Value>(&data_); }
  const Tracer* TracerOf(const Level& level) const;

 private:
  using TracerPtr = std::shared_ptr<const Tracer>;

  std::variant<std::monostate, Tensor, Value, TracerPtr> data_;
};

struct Var::Tracer {
  const Level* level;
  Var inner;        // The value as the level below knows it.
  TensorType type;  // That of `inner`, but without a batch axis.
  Var tangent;      // For a JvpLevel.
  int32_t slot;     // For a Tape.
};

using Vars = std::vector<Var>;
using VarSpan = absl::Span<const Var>;

std::vector<TensorType> TypesOf(VarSpan vars);

// Not an error in the call: whoever gets it tries again in a way that has the data.
absl::Status NeedsData();
inline bool IsNeedsData(const absl::Status& status) { return status == NeedsData(); }

// What the levels of one call share.
struct CallContext {
  enum class Mode : uint8_t { kEager, kStaging, kTypesOnly };

  Mode mode = Mode::kEager;
  PlanCache* cache = nullptr;  // Null unless eager, as staging runs only once.
  uint64_t owner = 0;          // See PlanCache::Insert.
  std::stop_token stop;
  int64_t max_bytes = 0;
  int64_t max_trips = 0;
  int64_t trips = 0;  // Of all its loops so far.
  Buffer::Account live_bytes = std::make_shared<std::atomic<int64_t>>(0);  // Results and tapes.

  // RESOURCE_EXHAUSTED unless that many more bytes fit.
  absl::Status CheckRoomFor(double bytes) const;
  // The same unless a program of that size leaves room to transform and compile it.
  absl::Status CheckProgramFits(int64_t bytes) const;
};

// Not thread-safe: each call has its own stack of levels. The level below must outlive it.
class Level {
 public:
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  virtual ~Level() = default;

  virtual absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) = 0;

  // Runs from one to `most` trips of a loop, as its body's `ends` allows. Not while staging.
  struct Repeated {
    Vars results;  // The carried values, then the stacked ones.
    int64_t trips;
  };
  virtual absl::StatusOr<Repeated> Repeat(const LoopBody& body, int64_t most,
                                          VarSpan arguments) = 0;

  // Calls `function`, but a level that records keeps only the arguments, and calls it again for its
  // backward pass. So the function must own what it refers to, and take all its Vars as arguments.
  using Function = std::function<absl::StatusOr<Vars>(Level&, VarSpan)>;
  virtual absl::StatusOr<Vars> Checkpoint(const Function& function, VarSpan arguments) {
    return function(*this, arguments);
  }
  // How many such levels a checkpoint reaches.
  virtual int tapes() const { return 0; }

  CallContext& context() const { return context_; }
  // A value of this level, as the level below knows it.
  const Var& Unwrap(const Var& value) const;

  absl::StatusOr<Vars> Call(const Routine& routine, VarSpan arguments);

  // Runs a formula on `arguments`. With their types, `key` must identify it.
  using Formula = absl::FunctionRef<Values(Builder&, ValueSpan)>;
  absl::StatusOr<Vars> Apply(CacheKey key, VarSpan arguments, Formula formula);
  // The same for a formula of some arguments that has one result.
  absl::StatusOr<Var> Compute(const CacheKey& key, VarSpan arguments,
                              absl::FunctionRef<Value(ValueSpan)> formula);
  // A tensor with `value` in every element.
  absl::StatusOr<Var> Fill(const TensorType& type, int64_t value);
  absl::StatusOr<Var> Reshaped(const Var& value, const Dims& shape);

  // The result of `make`, which returns a StatusOr of something with a Footprint(), or of a pointer
  // to that. It is remembered under `key` if there is a cache.
  template <typename Object, typename Make>
  absl::StatusOr<std::shared_ptr<const Object>> Memoize(const CacheKey& key, const Make& make) {
    PlanCache* const cache = context_.cache;
    std::shared_ptr<const Object> object = cache != nullptr ? cache->Find<Object>(key) : nullptr;
    if (object != nullptr) return object;
    GW_RETURN_IF_ERROR(CheckNotStopped(context_.stop));
    GW_ASSIGN_OR_RETURN(auto made, make());
    if constexpr (std::is_same_v<decltype(made), Object>) {
      object = std::make_shared<const Object>(std::move(made));
    } else {
      object = std::move(made);
    }
    // Each order of a derivative can double a program.
    GW_RETURN_IF_ERROR(context_.CheckProgramFits(object->Footprint()));
    if (cache != nullptr) cache->Insert(key, context_.owner, object, object->Footprint());
    return object;
  }

 protected:
  explicit Level(CallContext& context) : context_(context) {}

  // Arguments as the level below knows them, and the positions of those that this one traces.
  struct Unwrapped {
    Vars values;
    Positions traced;
  };
  Unwrapped UnwrapAll(VarSpan arguments) const;

 private:
  CallContext& context_;
};

}  // namespace gradwire
