#include "engine/compile/schedule.h"

#include <algorithm>
#include <numeric>

namespace gradwire {
namespace {

// The values from outside a group that it reads.
std::vector<ValueId> ReadBy(const Program& program, const Group& group) {
  std::vector<ValueId> members = group.Members();
  std::ranges::sort(members);
  std::vector<ValueId> read;
  for (const ValueId member : members) {
    for (const ValueId operand : program[member].operands) {
      const ValueId storage = StorageOf(program, operand);
      if (!std::ranges::binary_search(members, storage)) read.push_back(storage);
    }
  }
  return read;
}

}  // namespace

std::vector<Group> WriteOutputsEarly(const Program& program, std::vector<Group> groups) {
  std::vector<bool> is_read(program.size());
  for (const Group& group : groups) {
    for (const ValueId id : ReadBy(program, group)) is_read[id] = true;
  }
  // Groups of one turn keep their order.
  std::vector<size_t> turns(groups.size());
  std::vector<size_t> free_after(
      program.size());  // Its writer's turn, or an input's last reader's.
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::vector<ValueId> read = ReadBy(program, groups[i]);
    const auto& results = groups[i].results;
    size_t& turn = turns[i];
    if (std::ranges::any_of(results, [&](ValueId id) { return is_read[id]; })) turn = i;
    for (const ValueId id : read) turn = std::max(turn, free_after[id]);
    for (const ValueId id : results) free_after[id] = turn;
    for (const ValueId id : read) {
      // Every update reads the same few scalars.
      if (program[id].op == Op::kInput && program[id].type.rank() > 0) free_after[id] = turn;
    }
  }
  std::vector<size_t> order(groups.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return turns[i]; });
  std::vector<Group> sorted;
  sorted.reserve(groups.size());
  for (const size_t i : order) sorted.push_back(std::move(groups[i]));
  return sorted;
}

}  // namespace gradwire
