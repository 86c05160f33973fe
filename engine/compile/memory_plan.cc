#include "engine/compile/memory_plan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>

namespace gradwire {
namespace {

// Hands out ranges of a workspace that grows as needed.
class RangeAllocator {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    auto found = std::ranges::find_if(free_, [&](auto range) { return range.second >= bytes; });
    if (found == free_.end()) {
      const bool free_at_end = !free_.empty() && End(*free_.rbegin()) == size_;
      found = free_at_end ? std::prev(free_.end()) : free_.emplace(size_, 0).first;
      found->second = bytes;
      size_ = End(*found);
    }
    const auto [offset, available] = *found;
    free_.erase(found);
    if (available > bytes) free_.emplace(offset + bytes, available - bytes);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    const auto range = free_.emplace(offset, bytes).first;
    MergeWithNext(range);
    if (range != free_.begin()) MergeWithNext(std::prev(range));
  }

 private:
  using Ranges = std::map<int64_t, int64_t>;  // Offset to length.

  static int64_t End(const Ranges::value_type& range) { return range.first + range.second; }

  void MergeWithNext(Ranges::iterator range) {
    const auto next = std::next(range);
    if (next == free_.end() || End(*range) != next->first) return;
    range->second += next->second;
    free_.erase(next);
  }

  Ranges free_;
  int64_t size_ = 0;
};

class Planner {
 public:
  Planner(const Program& program, const std::vector<Group>& groups)
      : program_(program),
        groups_(groups),
        storage_(program.size()),
        written_by_(program.size(), kNever),
        last_read_by_(program.size(), kNever) {
    for (ValueId id = 0; id < program.size(); ++id) {
      storage_[id] = StorageOf(program, id);
    }
    for (int step = 0; step < std::ssize(groups); ++step) {
      for (const ValueId member : groups[step].Members()) {
        written_by_[member] = step;
        for (const ValueId operand : program[member].operands)
          last_read_by_[storage_[operand]] = step;
      }
    }
    // An output that is not computed in its place is read once more, by a copy.
    for (const ValueId output : program.outputs)
      last_read_by_[storage_[output]] = std::ssize(groups);
  }

  MemoryPlan Run(absl::Span<const Donation> donations) {
    plan_.locations.resize(program_.size());
    int32_t block = Location::kWorkspace + 1;
    for (const ValueId input : program_.inputs) plan_.locations[input].block = block++;
    const int32_t first_output_block = block;
    PlaceOutputs(first_output_block, donations);
    block += static_cast<int32_t>(program_.outputs.size());
    for (ValueId id = 0; id < program_.size(); ++id) {
      if (program_[id].op != Op::kConstant) continue;
      plan_.constants.push_back(id);
      plan_.locations[id].block = block++;
    }
    PlaceIntermediates();
    for (ValueId id = 0; id < program_.size(); ++id)
      plan_.locations[id] = plan_.locations[storage_[id]];
    PlanCopies(first_output_block);
    return std::move(plan_);
  }

 private:
  static constexpr int kNever = -1;

  void PlaceOutputs(int32_t first_block, absl::Span<const Donation> donations) {
    std::vector<std::optional<ValueId>> donor(program_.outputs.size());
    for (const Donation donation : donations)
      donor[donation.output] = program_.inputs[donation.input];
    for (int32_t output = 0; output < std::ssize(program_.outputs); ++output) {
      const ValueId value = storage_[program_.outputs[output]];
      if (written_by_[value] == kNever || plan_.locations[value].block != Location::kNowhere)
        continue;
      const std::optional<ValueId> input = donor[output];
      if (!input || CanOverwrite(*input, value))
        plan_.locations[value].block = first_block + output;
    }
  }

  // Whether every element of `input` has been read for the last time when `value` replaces it.
  bool CanOverwrite(ValueId input, ValueId value) const {
    const int64_t step = written_by_[value];
    if (last_read_by_[input] != step) return last_read_by_[input] < step;
    bool overwritten = false;
    for (const ValueId member : groups_[step].Members()) {
      const Instruction& reader = program_[member];
      const bool reads =
          std::ranges::any_of(reader.operands, [&](ValueId id) { return storage_[id] == input; });
      if (reads && (overwritten || !IsElementwise(reader.op))) return false;
      overwritten = overwritten || member == value;
    }
    return true;
  }

  // Writing over an operand that has just been read costs no trip to memory for the result's lines.
  bool CanReplace(ValueId operand, ValueId value) const {
    const TensorType& from = program_[operand].type;
    const Instruction& to = program_[value];
    return IsElementwise(to.op) && !groups_[written_by_[value]].is_scalar &&
           from.dtype == to.type.dtype && from.size() == to.type.size() &&
           CanOverwrite(operand, value);
  }

  void PlaceIntermediates() {
    const auto padded = [&](ValueId id) { return RoundUp(program_[id].type.bytes(), kCacheLine); };
    RangeAllocator workspace;
    std::vector<std::vector<ValueId>> dead_after(groups_.size() + 1);
    for (size_t step = 0; step < groups_.size(); ++step) {
      for (const ValueId id : groups_[step].results) {
        if (plan_.locations[id].block != Location::kNowhere) continue;
        std::vector<ValueId>& dying = dead_after[step];
        const auto replaced =
            std::ranges::find_if(dying, [&](ValueId old) { return CanReplace(old, id); });
        if (replaced == dying.end()) {
          plan_.locations[id] = {Location::kWorkspace, workspace.Take(padded(id))};
        } else {
          plan_.locations[id] = plan_.locations[*replaced];
          dying.erase(replaced);
        }
        dead_after[last_read_by_[id]].push_back(id);
      }
      for (const ValueId id : dead_after[step])
        workspace.Give(plan_.locations[id].offset, padded(id));
    }
    plan_.workspace_bytes = workspace.size();
  }

  void PlanCopies(int32_t first_block) {
    int32_t block = first_block;
    for (const ValueId output : program_.outputs) {
      const Location from = plan_.locations[output];
      const int64_t bytes = program_[output].type.bytes();
      if (from.block != block) plan_.copies.push_back({from, {block, 0}, bytes});
      ++block;
    }
    // Inputs go first, since another copy may land on a donated one.
    std::ranges::stable_partition(plan_.copies, [&](const MemoryPlan::Copy& copy) {
      return copy.from.block != Location::kWorkspace && copy.from.block < first_block;
    });
  }

  const Program& program_;
  const std::vector<Group>& groups_;
  std::vector<ValueId> storage_;  // A reshape shares the storage of its operand.
  std::vector<int64_t> written_by_;
  std::vector<int64_t> last_read_by_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan PlanMemory(const Program& program, const std::vector<Group>& groups,
                      absl::Span<const Donation> donations) {
  return Planner(program, groups).Run(donations);
}

}  // namespace gradwire
