// A group stays open, and may merge with others or take new members, until something outside it
// reads one of its results. Until then nothing depends on it, so it can run as late as its last
// member, and no merge can make a cycle.

#include "engine/compile/fusion.h"

#include <algorithm>
#include <utility>

#include "engine/compile/layer_passes.h"
#include "engine/compile/scalar_work.h"

namespace gradwire {
namespace {

constexpr size_t kMaxChain = 64;  // Bounds a chain's scratch memory and the cost of a merge.
constexpr int kNone = -1;

// Whether a chain can read it in place, in runs that are long enough for vectors. Such a slice is
// smaller than its operand, so the two never share a chain.
bool IsDenseSlice(const Instruction& instruction) {
  constexpr int64_t kMinRun = 16;
  if (instruction.op != Op::kSlice || instruction.type.shape.back() < kMinRun) return false;
  const int64_t step = instruction.attributes[2];
  return step == 1 || (step > 1 && instruction.attributes[0] == instruction.type.rank() - 2);
}

bool IsChainLink(const Instruction& instruction) {
  return IsElementwise(instruction.op) || instruction.op == Op::kBroadcast ||
         IsDenseSlice(instruction);
}

bool TakesNoWork(Op op) { return op == Op::kInput || op == Op::kConstant || op == Op::kReshape; }

bool TakesEpilogue(const Program& program, const Instruction& anchor) {
  return anchor.op == Op::kMatMul || anchor.op == Op::kConv || anchor.op == Op::kConvInputAdjoint ||
         LayerTakesEpilogue(program, anchor);
}

// Puts off each chain link until its first use. A slope then joins the backward product that needs
// it, and is never stored.
std::vector<ValueId> LazyOrder(const Program& program) {
  std::vector<ValueId> order;
  std::vector<bool> placed(program.size());
  std::vector<ValueId> pending;
  const auto place = [&](ValueId root) {
    const size_t first = order.size();
    for (pending.push_back(root); !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (placed[id]) continue;
      placed[id] = true;
      order.push_back(id);
      pending.insert(pending.end(), program[id].operands.begin(), program[id].operands.end());
    }
    std::ranges::sort(absl::MakeSpan(order).subspan(first));
  };
  for (ValueId id = 0; id < program.size(); ++id) {
    const Instruction& next = program[id];
    if (!IsChainLink(next) && !TakesNoWork(next.op) && !IsScalarWork(program, next)) place(id);
  }
  for (ValueId id = 0; id < program.size(); ++id) place(id);
  return order;
}

// Whether each operand can be read a tile at a time, with the last axis as the tile's columns.
bool ReadsTiles(const Program& program, const Instruction& link) {
  if (link.type.rank() < 2) return false;
  if (link.op == Op::kSlice) {  // Its rows must be evenly spaced.
    const int64_t axis = link.attributes[0];
    return axis == link.type.rank() - 1 || Product(DimSpan(link.type.shape).first(axis)) == 1;
  }
  const int64_t rows = link.type.size() / link.type.shape.back();
  return std::ranges::all_of(link.operands, [&](ValueId id) {
    const TensorType& type = program[id].type;
    const int64_t operand_rows = type.rank() == 0 ? 1 : type.size() / type.shape.back();
    return operand_rows == 1 || operand_rows == rows;
  });
}

// Whether it adds up many short rows, as the gradient of a bias or a statistic of each channel
// does.
bool SumsColumns(const Program& program, const Instruction& instruction) {
  constexpr int64_t kMinRows = 256;
  constexpr int64_t kMaxColumns = 512;
  if (instruction.op != Op::kReduceSum || !IsFloat(instruction.type.dtype)) return false;
  const TensorType& terms = program[instruction.operands[0]].type;
  const int64_t columns = terms.shape.back();
  return instruction.type.size() == columns && instruction.type.shape.back() == columns &&
         columns > 1 && columns <= kMaxColumns && terms.size() / columns >= kMinRows;
}

class Fuser {
 public:
  explicit Fuser(const Program& program)
      : program_(program), group_of_(program.size(), kNone), last_reader_(program.size(), kNone) {}

  std::vector<Group> Run() {
    for (const ValueId id : LazyOrder(program_)) Add(id);
    MarkResults();
    std::vector<Group> groups;
    const std::vector<Exactness> exactness = FindExactness(program_);
    for (Draft& draft : drafts_) {
      if (draft.anchor) draft.anchor_exactness = exactness[*draft.anchor];
      if (!draft.results.empty()) groups.push_back(std::move(draft));
    }
    return groups;
  }

 private:
  struct Draft : Group {
    bool open = true;
    bool reads_tiles = true;
  };

  // Each instruction starts a new last group, which then absorbs those it can.
  void Add(ValueId id) {
    const Instruction& instruction = program_[id];
    // A sum is not ready until its whole group has run.
    for (const ValueId operand : instruction.operands) {
      if (program_[operand].op == Op::kReduceSum) drafts_[group_of_[operand]].open = false;
    }
    if (IsScalarWork(program_, instruction)) {
      if (drafts_.empty() || !drafts_.back().is_scalar)
        drafts_.push_back({{.is_scalar = true}, false});
      group_of_[id] = static_cast<int>(drafts_.size()) - 1;
      drafts_.back().chain.push_back(id);
    } else if (!TakesNoWork(instruction.op)) {
      group_of_[id] = static_cast<int>(drafts_.size());
      Draft& draft = drafts_.emplace_back();
      if (IsChainLink(instruction)) {
        draft.chain = {id};
        draft.reads_tiles = ReadsTiles(program_, instruction);
        AbsorbNeighbours(id);
      } else if (SumsColumns(program_, instruction) && IsInOpenChain(instruction.operands[0])) {
        draft.sums = {id};
        Absorb(instruction.operands[0], program_[instruction.operands[0]].type.shape);
      } else {
        draft.anchor = id;
        draft.open = TakesEpilogue(program_, instruction);
      }
    }
    for (const ValueId operand : instruction.operands) {
      const int group = group_of_[operand];
      if (group != kNone && group != group_of_[id]) drafts_[group].open = false;
    }
  }

  bool IsInOpenChain(ValueId id) const {
    if (group_of_[id] == kNone) return false;
    const Draft& draft = drafts_[group_of_[id]];
    return draft.open && draft.reads_tiles && !draft.anchor;
  }

  // Producers first, as that saves a store too; then chains that read the same tensor.
  void AbsorbNeighbours(ValueId id) {
    const Instruction& link = program_[id];
    for (const ValueId operand : link.operands) Absorb(operand, link.type.shape);
    for (const ValueId operand : link.operands) {
      if (program_[operand].type.shape != link.type.shape || link.type.size() == 1) continue;
      const ValueId reader = std::exchange(last_reader_[operand], id);
      if (reader != kNone) Absorb(reader, link.type.shape);
    }
  }

  // Moves the group of `member` to the front of the last group, if the two make one kernel.
  void Absorb(ValueId member, const Dims& shape) {
    const int last = static_cast<int>(drafts_.size()) - 1;
    if (group_of_[member] == kNone || group_of_[member] == last) return;
    Draft& from = drafts_[group_of_[member]];
    Draft& into = drafts_[last];
    const bool reads_tiles = from.reads_tiles && into.reads_tiles;
    const bool has_anchor = from.anchor || into.anchor;
    const bool has_sums = !from.sums.empty() || !into.sums.empty();
    if (!from.open || program_[member].type.shape != shape || (from.anchor && into.anchor) ||
        (has_anchor && has_sums) || ((has_anchor || has_sums) && !reads_tiles) ||
        from.chain.size() + into.chain.size() > kMaxChain) {
      return;
    }
    for (const ValueId moved : from.Members()) group_of_[moved] = last;
    into.chain.insert(into.chain.begin(), from.chain.begin(), from.chain.end());
    into.sums.insert(into.sums.begin(), from.sums.begin(), from.sums.end());
    if (from.anchor) into.anchor = from.anchor;
    into.reads_tiles = reads_tiles;
    from = {};
  }

  void MarkResults() {
    std::vector<bool> escapes(program_.size());
    for (const ValueId output : program_.outputs) escapes[StorageOf(program_, output)] = true;
    for (ValueId id = 0; id < program_.size(); ++id) {
      if (group_of_[id] == kNone) continue;
      for (const ValueId operand : program_[id].operands) {
        const ValueId storage = StorageOf(program_, operand);
        if (group_of_[storage] != group_of_[id]) escapes[storage] = true;
      }
    }
    for (ValueId id = 0; id < program_.size(); ++id) {
      if (escapes[id] && group_of_[id] != kNone) drafts_[group_of_[id]].results.push_back(id);
    }
  }

  const Program& program_;
  std::vector<Draft> drafts_;
  std::vector<int> group_of_;
  std::vector<ValueId> last_reader_;
};

}  // namespace

std::vector<ValueId> Group::Members() const {
  std::vector<ValueId> members = chain;
  if (anchor) members.insert(members.begin(), *anchor);
  members.append_range(sums);
  return members;
}

// The builder leaves no reshape of a reshape.
ValueId StorageOf(const Program& program, ValueId id) {
  return program[id].op == Op::kReshape ? program[id].operands[0] : id;
}

std::vector<Group> Fuse(const Program& program) { return Fuser(program).Run(); }

}  // namespace gradwire
