// Reverse-mode differentiation of whatever programs a computation turns out to run.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "engine/autodiff/loop_rules.h"
#include "engine/runtime/level.h"

namespace gradwire {

class CotangentSums;

// Records each program that runs on a watched value, with the residuals that its derivative needs.
class Tape : public Level {
 public:
  explicit Tape(Level* below) : Level(below->context()), below_(*below) {}
  ~Tape() override;

  // `value` belongs to the level below, and must be floating-point.
  Var Watch(const Var& value) { return Var({this, value, value.type(), {}, slot_count_++}); }

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Repeated> Repeat(const LoopBody& body, int64_t most, VarSpan arguments) override;
  absl::StatusOr<Vars> Checkpoint(const Function& function, VarSpan arguments) override;
  int tapes() const override { return 1 + below_.tapes(); }

  enum class After : uint8_t {
    kKeep,     // Backward may be called again.
    kRelease,  // Each entry is freed as soon as it has been used.
  };

  // The product of `cotangents` and the derivative of `outputs`, for each of `watched`, which Watch
  // returned. The cotangents and the results belong to the level below.
  absl::StatusOr<Vars> Backward(VarSpan outputs, VarSpan cotangents, VarSpan watched,
                                After after = After::kRelease);

 private:
  // A run of a program, some trips of a loop, or a checkpoint.
  struct Entry {
    std::shared_ptr<const Linearization> linearization;
    std::shared_ptr<const LoopLinearization> loop;
    int64_t trips = 0;
    Function replay;  // (arguments, then a cotangent for each float result) -> cotangents
    std::vector<TensorType> replay_types;  // Of the float results.
    Vars saved;
    int64_t bytes = 0;                 // That it holds besides `saved`.
    std::vector<int32_t> input_slots;  // Of the active inputs.
    int32_t first_output_slot = 0;     // The active outputs have slots in a row.
    int32_t output_count = 0;
  };

  // The cotangents of an entry's outputs, of those that have one.
  struct Given {
    Positions outputs;
    Vars cotangents;
  };

  // The bytes of a program that an entry keeps alive, if no earlier entry does.
  int64_t FirstUse(uint64_t program, int64_t bytes);
  void Record(Entry entry, VarSpan arguments, const Positions& active_inputs, Vars& results,
              const Positions& active_outputs);
  void DropLastEntry();
  // Each moves the cotangents of an entry's outputs to its inputs.
  absl::Status PullBack(const Entry& entry, CotangentSums& sums);
  absl::Status PullBackProgram(const Entry& entry, const Given& given, CotangentSums& sums);
  absl::Status PullBackLoop(const Entry& entry, const Given& given, CotangentSums& sums);
  absl::Status PullBackCheckpoint(const Entry& entry, const Given& given, CotangentSums& sums);

  Level& below_;
  std::deque<Entry> entries_;
  absl::flat_hash_set<uint64_t> programs_;
  int32_t slot_count_ = 0;
};

}  // namespace gradwire
