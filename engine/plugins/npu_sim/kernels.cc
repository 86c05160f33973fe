#include "engine/plugins/npu_sim/kernels.h"

#include <algorithm>

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/kernels/matmul.h"

namespace gradwire::npu_sim {
namespace {

using cpu::BlockOperand;

constexpr int64_t kFloatBytes = sizeof(float);

int64_t Pieces(int64_t total, int64_t each) { return (total + each - 1) / each; }

// A rectangle of a matrix.
struct Tile {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;

  Tile Transposed() const { return {column, row, columns, rows}; }
  Rows In(DType dtype, int64_t row_stride) const {
    const int64_t size = SizeOf(dtype);
    return {(row * row_stride + column) * size, row_stride * size, columns * size, rows};
  }
  // Of its copy in local memory, in elements.
  int64_t LocalStride(DType dtype) const {
    return InBlocks(columns * SizeOf(dtype)) / SizeOf(dtype);
  }
};

struct Tiling {
  int64_t rows;
  int64_t columns;
  int64_t tile_rows;
  int64_t tile_columns;

  int64_t count() const { return Pieces(rows, tile_rows) * Pieces(columns, tile_columns); }
  Tile operator[](int64_t index) const {
    const int64_t row = index / Pieces(columns, tile_columns) * tile_rows;
    const int64_t column = index % Pieces(columns, tile_columns) * tile_columns;
    return {row, column, std::min(tile_rows, rows - row), std::min(tile_columns, columns - column)};
  }
};

// A tile in local memory.
struct Local {
  LocalTensor tensor;
  DType dtype;
  int64_t stride;

  BlockOperand block() const { return {tensor.data(), stride, false}; }
};

Local Convert(const Local& from, LocalTensor into, DType dtype, const Tile& tile) {
  RequireApart(into, from.tensor);
  const Local to{into, dtype, tile.LocalStride(dtype)};
  const BlockOperand operands[] = {to.block(), from.block()};
  cpu::FindCastKernel(from.dtype, dtype)(operands, tile.rows, tile.columns);
  return to;
}

// One operand's way into the core: through its queue, and then as floats.
class Input {
 public:
  Input(Pipe& pipe, GlobalTensor global, const Operand& operand, int64_t tile_elements)
      : global_(global),
        operand_(operand),
        queue_(pipe, tile_elements * SizeOf(operand.dtype)),
        floats_(pipe.InitBuffer(tile_elements * kFloatBytes)) {}

  void CopyIn(const Tile& tile) {
    const LocalTensor local = queue_.AllocTensor();
    npu_sim::CopyIn(local, global_, Stored(tile).In(operand_.dtype, operand_.row_stride));
    queue_.EnQue(local);
  }

  Local Take(const Tile& tile, bool through_half = false) {
    const Tile stored = Stored(tile);
    const Local queued{queue_.DeQue(), operand_.dtype, stored.LocalStride(operand_.dtype)};
    Local floats = Convert(queued, floats_, DType::kFloat32, stored);
    if (through_half) {
      Convert(Convert(floats, queued.tensor, DType::kFloat16, stored), floats_, floats.dtype,
              stored);
    }
    queue_.FreeTensor(queued.tensor);
    if (stored.columns == tile.columns) return floats;
    // Ascend C's Duplicate. From the last row back, as the rows spread out.
    auto* const numbers = reinterpret_cast<float*>(floats_.data());
    const int64_t stride = tile.LocalStride(DType::kFloat32);
    for (int64_t row = tile.rows; row-- > 0;) {
      const float number = numbers[row * floats.stride];
      std::fill_n(numbers + row * stride, tile.columns, number);
    }
    floats.stride = stride;
    return floats;
  }

 private:
  Tile Stored(const Tile& tile) const {
    return operand_.column_stride == 0 ? Tile{tile.row, 0, tile.rows, 1} : tile;
  }

  GlobalTensor global_;
  Operand operand_;
  Queue queue_;
  LocalTensor floats_;
};

// The result's way out.
class Output {
 public:
  Output(Pipe& pipe, GlobalTensor global, DType dtype, int64_t columns, int64_t tile_elements)
      : global_(global),
        dtype_(dtype),
        columns_(columns),
        queue_(pipe, tile_elements * SizeOf(dtype)) {}

  void Put(const Local& floats, const Tile& tile) {
    queue_.EnQue(Convert(floats, queue_.AllocTensor(), dtype_, tile).tensor);
  }

  void CopyOut(const Tile& tile) {
    const LocalTensor local = queue_.DeQue();
    npu_sim::CopyOut(global_, local, tile.In(dtype_, columns_));
    queue_.FreeTensor(local);
  }

 private:
  GlobalTensor global_;
  DType dtype_;
  int64_t columns_;
  Queue queue_;
};

}  // namespace

void ElementwiseKernel::Run(std::span<const GlobalTensor> inputs, GlobalTensor output) const {
  constexpr int64_t kTileElements = 2048;  // With the padding of rows.
  const int64_t tile_columns = std::min(columns, kTileElements);
  const int64_t padded = Tile{.columns = tile_columns}.LocalStride(DType::kFloat16);
  const Tiling tiling{rows, columns, kTileElements / padded, tile_columns};
  Pipe pipe;
  std::vector<Input> in;
  in.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    in.emplace_back(pipe, inputs[i], operands[i], kTileElements);
  const LocalTensor scratch = pipe.InitBuffer(kTileElements * kFloatBytes);
  Output out(pipe, output, dtype, columns, kTileElements);

  const auto copy_in = [&](int64_t index) {
    for (Input& input : in) input.CopyIn(tiling[index]);
  };
  const auto compute = [&](int64_t index) {
    const Tile tile = tiling[index];
    if (!op) return out.Put(in[0].Take(tile), tile);
    const Local result{scratch, DType::kFloat32, tile.LocalStride(DType::kFloat32)};
    std::vector<BlockOperand> blocks = {result.block()};
    for (Input& input : in) {
      const Local operand = input.Take(tile);
      RequireApart(scratch, operand.tensor);
      blocks.push_back(operand.block());
    }
    cpu::FindElementwiseKernel(*op, DType::kFloat32)(blocks.data(), tile.rows, tile.columns);
    out.Put(result, tile);
  };
  RunPipeline(tiling.count(), copy_in, compute, [&](int64_t index) { out.CopyOut(tiling[index]); });
}

void MatMulKernel::Run(std::span<const GlobalTensor> inputs, GlobalTensor output) const {
  constexpr int64_t kSide = 64;
  const cpu::MatMulKernels& kernels = cpu::FindMatMulKernels(DType::kFloat32);
  const Tiling tiling{rows, columns, kSide, kSide};
  const int64_t slabs = Pieces(depth, kSide);  // For each tile of the result.
  Pipe pipe;
  Input a(pipe, inputs[0], {dtype, transpose_a ? rows : depth, 1}, kSide * kSide);
  Input b(pipe, inputs[1], {dtype, transpose_b ? depth : columns, 1}, kSide * kSide);
  const LocalTensor panels = pipe.InitBuffer(2 * kSide * kSide * kFloatBytes);
  const Local sums{pipe.InitBuffer(kSide * kSide * kFloatBytes), DType::kFloat32, kSide};
  Output out(pipe, output, dtype, columns, kSide * kSide);

  const auto slab_of = [&](int64_t step) { return Tiling{1, depth, 1, kSide}[step % slabs]; };
  const auto tile_of_a = [&](int64_t step) {
    const Tile tile{tiling[step / slabs].row, slab_of(step).column, tiling[step / slabs].rows,
                    slab_of(step).columns};
    return transpose_a ? tile.Transposed() : tile;
  };
  const auto tile_of_b = [&](int64_t step) {
    const Tile tile{slab_of(step).column, tiling[step / slabs].column, slab_of(step).columns,
                    tiling[step / slabs].columns};
    return transpose_b ? tile.Transposed() : tile;
  };
  const auto take = [&](Input& input, const Tile& tile, bool transposed) {
    const Local local = input.Take(tile, multiplies_in_half);
    return cpu::Matrix{local.tensor.data(), transposed ? 1 : local.stride,
                       transposed ? local.stride : 1};
  };
  const auto copy_in = [&](int64_t step) {
    a.CopyIn(tile_of_a(step));
    b.CopyIn(tile_of_b(step));
  };
  const auto compute = [&](int64_t step) {
    const Tile tile = tiling[step / slabs];
    const int64_t terms = slab_of(step).columns;
    const cpu::Panels packed =
        kernels.pack(take(b, tile_of_b(step), transpose_b), terms, tile.columns,
                     kernels.PanelWidth(tile.columns), panels.data());
    kernels.multiply(take(a, tile_of_a(step), transpose_a), packed,
                     {tile.rows, tile.columns, terms, step % slabs > 0}, sums.tensor.data(), kSide);
    if ((step + 1) % slabs == 0) out.Put(sums, tile);
  };
  RunPipeline(tiling.count() * slabs, copy_in, compute, [&](int64_t step) {
    if ((step + 1) % slabs == 0) out.CopyOut(tiling[step / slabs]);
  });
}

}  // namespace gradwire::npu_sim
