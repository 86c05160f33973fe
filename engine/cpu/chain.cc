#include "engine/cpu/chain.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "engine/cpu/chain_calls.h"
#include "engine/cpu/kernels/strided_copy.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kFoldedElements = 256;

template <typename Bits>
void SplatRows(const std::byte* from, int64_t stride, int64_t rows, std::byte* to) {
  for (int64_t row = 0; row < rows; ++row) {
    Bits copies[kSplatElements];
    std::memcpy(copies, from + row * stride * sizeof(Bits), sizeof(Bits));
    std::ranges::fill(copies, Bits{copies[0]});
    std::memcpy(to + row * sizeof(copies), copies, sizeof(copies));
  }
}

void SplatRows(int64_t element_bytes, const std::byte* from, int64_t stride, int64_t rows,
               std::byte* to) {
  if (element_bytes == 4) return SplatRows<uint32_t>(from, stride, rows, to);
  if (element_bytes == 8) return SplatRows<uint64_t>(from, stride, rows, to);
  if (element_bytes == 2) return SplatRows<uint16_t>(from, stride, rows, to);
  SplatRows<uint8_t>(from, stride, rows, to);
}

// `copies` is a power of two.
void RepeatRow(const std::byte* row, int64_t bytes, int64_t copies, std::byte* to) {
  std::memcpy(to, row, bytes);
  for (int64_t done = bytes; done < copies * bytes; done *= 2) std::memcpy(to + done, to, done);
}

}  // namespace

// Gives each value a slot and each instruction a link.
class Chain::Assembler {
 public:
  Assembler(const StepSource& source, Chain& chain)
      : source_(source),
        chain_(chain),
        shape_(source.program[source.group.Members()[0]].type.shape) {
    for (const ValueId id : source.group.chain) {
      for (const ValueId operand : source.program[id].operands) last_reader_[operand] = id;
    }
    for (const ValueId id : source.group.sums) last_reader_[source.program[id].operands[0]] = id;
  }

  void Assemble() {
    if (const std::optional<ValueId> product = source_.group.anchor) AddProduct(*product);
    for (absl::Span<const ValueId> rest = source_.group.chain; !rest.empty();) {
      if (source_.program[rest[0]].op == Op::kSlice) {
        AddSlice(rest[0]);
        rest.remove_prefix(1);
      } else {
        const ChainCall call = NextCall(source_, rest);
        AddLink(call);
        rest.remove_prefix(call.members.size());
      }
    }
    std::vector<uint16_t> totals;
    totals.reserve(source_.group.sums.size());
    for (const ValueId id : source_.group.sums) totals.push_back(AddSum(source_.program[id]));
    ChooseView();
    ChooseFold();
    LayOutScratch();
    for (const uint16_t slot : totals)
      chain_.sum_offsets_.push_back(chain_.slots_[slot].scratch_offset);
  }

 private:
  uint16_t AddSlot(Slot slot) {
    chain_.slots_.push_back(std::move(slot));
    return static_cast<uint16_t>(chain_.slots_.size() - 1);
  }

  bool InMemory(ValueId id) const {
    return source_.memory.locations[id].block != Location::kNowhere;
  }

  bool ReplacesOperand(ValueId result) const {
    const std::vector<Location>& locations = source_.memory.locations;
    return std::ranges::any_of(source_.group.chain, [&](ValueId link) {
      return std::ranges::any_of(source_.program[link].operands, [&](ValueId operand) {
        return operand != result && locations[operand] == locations[result];
      });
    });
  }

  // Whether a result is written around the cache, which could not keep it anyway.
  bool Streams(ValueId id) const {
    constexpr int64_t kMinBytes = int64_t{32} << 20;
    const TensorType& type = source_.program[id].type;
    return type.bytes() >= kMinBytes && InMemory(id) && IsFloat(type.dtype) &&
           !IsHalf(type.dtype) && !source_.group.anchor && source_.group.sums.empty() &&
           !ReplacesOperand(id);
  }

  uint16_t MemorySlot(ValueId id) {
    const TensorType& type = source_.program[id].type;
    strides_.push_back(BroadcastStrides(type.shape, shape_));
    return AddSlot({.kind = Slot::Kind::kMemory,
                    .element_bytes = SizeOf(type.dtype),
                    .location = source_.memory.locations[id]});
  }

  uint16_t Register(int64_t element_bytes) {
    const auto found = std::ranges::find_if(free_registers_, [&](uint16_t slot) {
      return chain_.slots_[slot].element_bytes == element_bytes;
    });
    if (found == free_registers_.end()) return AddSlot({.element_bytes = element_bytes});
    const uint16_t slot = *found;
    free_registers_.erase(found);
    return slot;
  }

  void AddProduct(ValueId id) {
    const DType dtype = source_.program[id].type.dtype;
    chain_.product_bytes_ = SizeOf(dtype);
    slot_of_[id] = AddSlot({.kind = Slot::Kind::kProduct, .element_bytes = SizeOf(dtype)});
    if (InMemory(id)) last_reader_.erase(id);  // Its slot may be its home, and so no register.
    StoreIfNeeded(id);
    chain_.stores_product_ = InMemory(id);
    chain_.product_home_ = HomeOf(id);
  }

  std::optional<Location> HomeOf(ValueId product) const {
    const ValueId id = InMemory(product) ? product : source_.group.chain.back();
    const Location home = source_.memory.locations[id];
    // An output may be a donated input.
    const bool suits = home.block == Location::kWorkspace &&
                       source_.program[id].type == source_.program[product].type;
    return suits && !ReplacesOperand(id) ? std::optional(home) : std::nullopt;
  }

  // It is read where it lies in its operand.
  void AddSlice(ValueId id) {
    const Instruction& slice = source_.program[id];
    const int64_t element = SizeOf(slice.type.dtype);
    const ValueId whole = slice.operands[0];
    const auto [corner, strides] =
        Sliced(source_.memory.locations[whole], source_.program[whole].type, slice.attributes);
    strides_.push_back(strides);
    slot_of_[id] =
        AddSlot({.kind = Slot::Kind::kMemory, .element_bytes = element, .location = corner});
    if (InMemory(id)) chain_.nanoseconds_ += CopyNanoseconds(2 * slice.type.bytes());
    StoreIfNeeded(id);
  }

  // For a value that no link computes.
  void StoreIfNeeded(ValueId id) {
    if (!InMemory(id)) return;
    const DType dtype = source_.program[id].type.dtype;
    chain_.links_.push_back(
        {FindCastKernel(dtype, dtype), {MemorySlot(id), slot_of_[id]}, nullptr});
  }

  void AddLink(const ChainCall& call) {
    const Program& program = source_.program;
    const Instruction& last = program[call.results.back()];
    Link link{call.kernel, decltype(Link::slots)(call.results.size()), last.origin};
    for (const ValueId operand : call.operands) {
      if (!slot_of_.contains(operand)) slot_of_[operand] = MemorySlot(operand);
      link.slots.push_back(slot_of_[operand]);
    }
    // A result may take over the register of a dead operand, if that has its dtype.
    const auto release = [&](bool same_dtype) {
      for (const ValueId operand : call.operands) {
        const auto reader = last_reader_.find(operand);
        if ((program[operand].type.dtype == last.type.dtype) == same_dtype &&
            chain_.slots_[slot_of_[operand]].kind != Slot::Kind::kMemory &&
            reader != last_reader_.end() && std::ranges::contains(call.members, reader->second)) {
          last_reader_.erase(reader);
          free_registers_.push_back(slot_of_[operand]);
        }
      }
    };
    release(true);
    for (size_t i = 0; i < call.results.size(); ++i) {
      const ValueId id = call.results[i];
      slot_of_[id] = link.slots[i] =
          InMemory(id) && !Streams(id) ? MemorySlot(id) : Register(SizeOf(last.type.dtype));
    }
    chain_.nanoseconds_ += call.nanoseconds;
    release(false);
    chain_.links_.push_back(std::move(link));
    for (const ValueId id : call.results) {
      if (!Streams(id)) continue;
      chain_.links_.push_back(
          {FindStreamKernel(last.type.dtype), {MemorySlot(id), slot_of_[id]}, nullptr});
      chain_.streams_ = true;
    }
  }

  uint16_t AddSum(const Instruction& sum) {
    const DType dtype = sum.type.dtype;
    const uint16_t total = AddSlot({.element_bytes = SizeOf(dtype)});
    chain_.links_.push_back({FindElementwiseKernel(Op::kAdd, dtype),
                             {total, total, slot_of_[sum.operands[0]]},
                             nullptr});
    return total;
  }

  void ChooseView() {
    Dims shape = shape_;
    if (source_.group.anchor || !source_.group.sums.empty()) {
      // Keeps the columns apart by collapsing without them.
      Dims column_strides;
      for (Dims& strides : strides_) {
        column_strides.push_back(strides.back());
        strides.pop_back();
      }
      shape.pop_back();
      CollapseAxes(shape, absl::MakeSpan(strides_), 1);
      shape.push_back(shape_.back());
      for (size_t i = 0; i < strides_.size(); ++i) strides_[i].push_back(column_strides[i]);
    } else {
      CollapseAxes(shape, absl::MakeSpan(strides_), 2);
      TakeLongestAsRows(shape);
    }
    const size_t row_axis = shape.size() - 2;
    chain_.plane_shape_.assign(shape.begin(), shape.begin() + row_axis);
    chain_.rows_ = shape[row_axis];
    chain_.columns_ = shape.back();
    auto strides = strides_.begin();
    for (Slot& slot : chain_.slots_) {
      if (slot.kind != Slot::Kind::kMemory) continue;
      slot.plane_strides.assign(strides->begin(), strides->begin() + row_axis);
      slot.row_stride = (*strides)[row_axis];
      // One column is dense in any tensor that has more than one element of it.
      const bool dense = chain_.columns_ == 1 && (slot.row_stride != 0 || chain_.rows_ == 1);
      if (strides->back() == 0 && !dense) slot.kind = Slot::Kind::kSplat;
      ++strides;
    }
  }

  // Setting up a plane takes longer than computing a small one.
  void TakeLongestAsRows(Dims& shape) {
    constexpr int64_t kSmallPlane = 64;
    const size_t row_axis = shape.size() - 2;
    if (shape[row_axis] * shape.back() >= kSmallPlane) return;
    const size_t longest = std::max_element(shape.begin(), shape.end() - 1) - shape.begin();
    std::swap(shape[longest], shape[row_axis]);
    for (Dims& strides : strides_) std::swap(strides[longest], strides[row_axis]);
  }

  // A kernel is slow on rows of a vector or two, such as the channels of an image. What keeps them
  // from being one long row is an operand that repeats, so that is written out several times.
  void ChooseFold() {
    const int64_t fold = std::bit_floor(static_cast<uint64_t>(kFoldedElements / chain_.columns_));
    if (fold < 8 || chain_.rows_ < 8 * fold) return;
    for (Slot& slot : chain_.slots_) {
      if (slot.kind != Slot::Kind::kMemory || slot.row_stride != 0) continue;
      slot.kind = Slot::Kind::kRepeated;
      chain_.fold_ = fold;
    }
  }

  // Scratch starts with the table of BlockOperands, one a slot.
  void LayOutScratch() {
    int64_t& bytes = chain_.scratch_bytes_;
    bytes = RoundUp(std::ssize(chain_.slots_) * int64_t{sizeof(BlockOperand)}, kCacheLine);
    for (Slot& slot : chain_.slots_) {
      if (slot.kind == Slot::Kind::kMemory || slot.kind == Slot::Kind::kProduct) continue;
      const bool splats_rows = slot.kind == Slot::Kind::kSplat && slot.row_stride != 0;
      if (splats_rows) chain_.max_block_rows_ = kBlockElements / kSplatElements;
      const bool is_scalar = slot.kind == Slot::Kind::kSplat && !splats_rows;
      slot.scratch_offset = bytes;
      const int64_t elements = slot.kind == Slot::Kind::kRepeated ? kFoldedElements
                               : is_scalar                        ? kSplatElements
                                                                  : kBlockElements;
      bytes += RoundUp(elements * slot.element_bytes, kCacheLine);
    }
  }

  const StepSource& source_;
  Chain& chain_;
  const Dims& shape_;
  std::vector<Dims> strides_;  // Of each memory slot, in order.
  std::vector<uint16_t> free_registers_;
  absl::flat_hash_map<ValueId, uint16_t> slot_of_;
  absl::flat_hash_map<ValueId, ValueId> last_reader_;
};

Chain::Chain(const StepSource& source) { Assembler(source, *this).Assemble(); }

std::byte* Chain::Address(const Frame& frame, const Slot& slot, const Region& region) const {
  int64_t offset = region.first_row * slot.row_stride;
  if (slot.kind != Slot::Kind::kSplat) offset += region.first_column;
  if (region.plane != 0) offset += OffsetOf(region.plane, plane_shape_, slot.plane_strides);
  return frame.At(slot.location) + offset * slot.element_bytes;
}

void Chain::Run(const Frame& frame, const Region& region, BlockOperand product, std::byte* scratch,
                Failure& failure) const {
  if (region.rows * region.columns <= kBlockElements && region.rows <= max_block_rows_) {
    return RunBlock(frame, region, product, scratch, failure);
  }
  const int64_t block_rows = this->block_rows(region.columns);
  for (int64_t row = 0; row < region.rows; row += block_rows) {
    for (int64_t column = 0; column < region.columns; column += kBlockElements) {
      const Region block{region.plane, region.first_row + row,
                         std::min(block_rows, region.rows - row), region.first_column + column,
                         std::min(kBlockElements, region.columns - column)};
      BlockOperand part = product;
      part.data += (row * product.row_stride + column) * product_bytes_;
      RunBlock(frame, block, part, scratch, failure);
    }
  }
}

void Chain::RunBlock(const Frame& frame, const Region& block, BlockOperand product,
                     std::byte* scratch, Failure& failure) const {
  auto* const table = reinterpret_cast<BlockOperand*>(scratch);
  BlockOperand* entry = table;
  for (const Slot& slot : slots_) {
    std::byte* const own = scratch + slot.scratch_offset;
    switch (slot.kind) {
      case Slot::Kind::kRegister:
        *entry++ = {own, block.columns, false};
        break;
      case Slot::Kind::kMemory:
        *entry++ = {Address(frame, slot, block), slot.row_stride, false};
        break;
      case Slot::Kind::kSplat:
        SplatRows(slot.element_bytes, Address(frame, slot, block), slot.row_stride,
                  slot.row_stride != 0 ? block.rows : 1, own);
        *entry++ = {own, slot.row_stride != 0 ? kSplatElements : 0, true};
        break;
      case Slot::Kind::kRepeated:
        RepeatRow(Address(frame, slot, block), block.columns * slot.element_bytes, fold_, own);
        *entry++ = {own, 0, false};
        break;
      case Slot::Kind::kProduct:
        *entry++ = product;
        break;
    }
  }
  const bool is_home = stores_product_ && table[links_[0].slots[0]].data == product.data;
  for (const Link& link : absl::MakeSpan(links_).subspan(is_home ? 1 : 0)) {
    if (!RunLink(link, table, block)) failure = &link.origin;
  }
}

inline bool Chain::RunLink(const Link& link, const BlockOperand* table, const Region& block) const {
  BlockOperand operands[kMaxKernelOperands];
  BlockOperand* next = operands;
  bool one_run = true;  // Whether the rows follow on in every operand, and so have no tails.
  for (const uint16_t slot : link.slots) {
    const BlockOperand& operand = *next++ = table[slot];
    one_run &= operand.row_stride == (operand.splat ? 0 : block.columns);
  }
  if (one_run) return link.kernel(operands, 1, block.rows * block.columns);
  const auto folds = [&](const BlockOperand& operand) {
    return operand.row_stride == 0 || (operand.row_stride == block.columns && !operand.splat);
  };
  if (fold_ == 1 || block.rows < fold_ || !std::all_of(operands, next, folds)) {
    return link.kernel(operands, block.rows, block.columns);
  }
  const int64_t long_rows = block.rows / fold_;
  for (BlockOperand* operand = operands; operand != next; ++operand) operand->row_stride *= fold_;
  if (!link.kernel(operands, long_rows, fold_ * block.columns)) return false;
  if (block.rows == long_rows * fold_) return true;
  for (size_t i = 0; i < link.slots.size(); ++i) {
    operands[i].data += long_rows * operands[i].row_stride * slots_[link.slots[i]].element_bytes;
  }
  return link.kernel(operands, 1, (block.rows - long_rows * fold_) * block.columns);
}

absl::Status Chain::ToStatus(const Failure& failure) {
  const Origin* origin = failure.load();
  return origin == nullptr ? absl::OkStatus() : RunError(*origin, kDivisionByZero);
}

}  // namespace gradwire::cpu
