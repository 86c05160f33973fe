#include "engine/cpu/matmul_panels.h"

#include "engine/tensor/status.h"

namespace gradwire::cpu {

PanelSource::PanelSource(const StepSource& source, const MatMulProblem& problem, int64_t slab)
    : p_(problem),
      kernels_(FindMatMulKernels(p_.dtype)),
      pool_(source.pool),
      b_(source.operand(1)),
      slab_(slab),
      width_(kernels_.PanelWidth(p_.columns)) {
  constexpr int64_t kLevel1Bytes = int64_t{24} << 10;
  if (p_.b_dtype != p_.dtype) widen_ = FindCastKernel(p_.b_dtype, p_.dtype);
  const int64_t bytes = p_.depth * p_.columns * p_.element;
  // Packing pays if B is used often, and its rows would otherwise crowd the same cache sets.
  const bool is_readable = !p_.transpose_b && p_.columns % kernels_.lanes == 0 && widen_ == nullptr;
  const bool is_compact = is_readable && (bytes <= kLevel1Bytes || p_.columns <= width_);
  reads_in_place_ = is_compact || (is_readable && p_.rows <= kernels_.strip_rows);
  // A copy that is mostly padding is not worth keeping.
  const int64_t packed_bytes = p_.depth * RoundUp(p_.columns, width_) * p_.element;
  keeps_packed_ = p_.shares_b && !is_compact && packed_bytes <= 2 * bytes + kLevel1Bytes;
}

int64_t PanelSource::ScratchBytes(int64_t block_columns) const {
  const int64_t copies = widen_ != nullptr ? 2 : 1;
  return RoundUp(copies * slab_ * RoundUp(block_columns, width_) * p_.element, kCacheLine);
}

absl::StatusOr<PanelSource::Bound> PanelSource::BindPacked(const Frame& frame) const {
  Buffer* const buffer = frame.blocks[b_.block].buffer;
  if (!keeps_packed_ || buffer == nullptr || !buffer->sealed()) return Bind(frame);
  const std::byte* const b = frame.At(b_);
  const int64_t bytes = p_.depth * RoundUp(p_.columns, width_) * p_.element;
  const auto fill = [&](std::byte* packed) {
    const int64_t across = CeilDiv(p_.columns, width_);
    pool_.For(CeilDiv(p_.depth, slab_) * across, CopyNanoseconds(2 * bytes),
              [&](int64_t begin, int64_t end) {
                std::byte* const scratch = KernelScratch(ScratchBytes(width_));
                for (int64_t task = begin; task < end; ++task) {
                  const int64_t k = task / across * slab_;
                  const int64_t column = task % across * width_;
                  const Block block{0, k, std::min(slab_, p_.depth - k), column,
                                    std::min(width_, p_.columns - column)};
                  Pack(b, block, packed + PackedOffset(block), scratch);
                }
              });
  };
  const Buffer::Recipe recipe{&kernels_, b, p_.transpose_b ? -p_.depth : p_.depth, p_.columns};
  GW_ASSIGN_OR_RETURN(const std::byte* const packed, buffer->Derived(recipe, bytes, fill));
  return Bound{packed, true};
}

Panels PanelSource::Get(Bound b, const Block& block, std::byte* scratch) const {
  if (b.packed) return {b.data + PackedOffset(block), width_, width_ * block.depth};
  if (reads_in_place_) {
    return {p_.B(b.data, block.batch, block.k, block.first_column).data, p_.columns, width_};
  }
  return Pack(b.data, block, scratch,
              scratch + slab_ * RoundUp(block.columns, width_) * p_.element);
}

MemoryRows PanelSource::MemoryOf(Bound b, const Block& block) const {
  if (b.packed) {
    return {b.data + PackedOffset(block), RoundUp(block.columns, width_), block.depth * p_.element,
            block.depth * p_.element};
  }
  const std::byte* const corner = p_.B(b.data, block.batch, block.k, block.first_column).data;
  const int64_t element = SizeOf(p_.b_dtype);
  if (p_.transpose_b) return {corner, block.columns, block.depth * element, p_.depth * element};
  return {corner, block.depth, block.columns * element, p_.columns * element};
}

Panels PanelSource::Pack(const std::byte* b, const Block& block, std::byte* panels,
                         std::byte* widened) const {
  Matrix matrix = p_.B(b, block.batch, block.k, block.first_column);
  if (widen_ != nullptr) {
    const MemoryRows stored = MemoryOf({b, false}, block);
    const int64_t element = SizeOf(p_.b_dtype);
    const int64_t length = stored.row_bytes / element;
    const BlockOperand operands[] = {
        {widened, length, false},
        {const_cast<std::byte*>(stored.data), stored.stride_bytes / element, false}};
    widen_(operands, stored.rows, length);
    matrix = p_.transpose_b ? Matrix{widened, 1, length} : Matrix{widened, length, 1};
  }
  return kernels_.pack(matrix, block.depth, block.columns, width_, panels);
}

int64_t PanelSource::PackedOffset(const Block& block) const {
  return (block.k * RoundUp(p_.columns, width_) + block.first_column * block.depth) * p_.element;
}

}  // namespace gradwire::cpu
