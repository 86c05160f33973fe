// Reverse-mode differentiation of whatever programs a computation turns out to run.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/autodiff/linearize.h"
#include "engine/runtime/level.h"

namespace gradwire {

// Records each program that runs on a watched value, with the residuals that its derivative needs.
class Tape : public Level {
 public:
  explicit Tape(Level* below) : Level(below->context()), below_(*below) {}
  ~Tape() override;

  // `value` belongs to the level below, and must be floating-point.
  Var Watch(const Var& value) { return Var({this, value, value.type(), {}, slot_count_++}); }

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Vars> Checkpoint(const Function& function, VarSpan arguments) override;
  bool records() const override { return true; }

  enum class After : uint8_t {
    kKeep,     // Backward may be called again.
    kRelease,  // Each entry is freed as soon as it has been used.
  };

  // The product of `cotangents` and the derivative of `outputs`, for each of `watched`, which Watch
  // returned. The cotangents and the results belong to the level below.
  absl::StatusOr<Vars> Backward(VarSpan outputs, VarSpan cotangents, VarSpan watched,
                                After after = After::kRelease);

 private:
  class Cotangents;

  // A run of a program, or else a checkpoint.
  struct Entry {
    std::shared_ptr<const Linearization> linearization;
    Function replay;  // (arguments, then a cotangent for each float result) -> cotangents
    Vars saved;
    std::vector<int32_t> input_slots;      // Of the active inputs.
    int32_t first_output_slot;             // The active outputs have slots in a row.
    std::vector<TensorType> replay_types;  // Of the float results.

    int64_t Footprint() const;
  };

  void Record(Entry entry, VarSpan arguments, const Positions& active_inputs, Vars& results,
              const Positions& active_outputs);
  void DropLastEntry();
  // Each moves the cotangents of an entry's outputs to its inputs.
  absl::Status PullBackProgram(const Entry& entry, Cotangents& cotangents);
  absl::Status PullBackCheckpoint(const Entry& entry, Cotangents& cotangents);

  Level& below_;
  std::deque<Entry> entries_;
  int32_t slot_count_ = 0;
};

}  // namespace gradwire
