// The loop over rows, splats and tails that makes an ElementwiseKernel of a function.

#if defined(GRADWIRE_BLOCK_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_BLOCK_LOOP_INL_H
#undef GRADWIRE_BLOCK_LOOP_INL_H
#else
#define GRADWIRE_BLOCK_LOOP_INL_H
#endif

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "engine/cpu/kernels/elementwise.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// The current row of an operand.
template <typename T>
class Row {
 public:
  HWY_INLINE explicit Row(const BlockOperand& operand)
      : start_(reinterpret_cast<const T*>(operand.data)),
        row_stride_(operand.row_stride),
        column_mask_(operand.splat ? 0 : -1) {}

  // Where to find up to kSplatElements elements, starting at `column`.
  HWY_INLINE const T* At(int64_t column) const { return start_ + (column & column_mask_); }
  HWY_INLINE void Next() { start_ += row_stride_; }

 private:
  const T* start_;
  int64_t row_stride_;
  int64_t column_mask_;
};

// A Step computes part of a row, and returns false if an element has no result:
//   Whole(column, out, rows...)      Step::kWidth elements from `column`
//   Rest(begin, end, out, rows...)   the last few, at least 1 and fewer than Step::kWidth
template <typename Step, typename Out, typename... In>
HWY_INLINE bool RunRows(int64_t rows, int64_t columns, Out* out, int64_t out_stride,
                        Row<In>... in) {
  if (rows <= 0) return true;
  const int64_t rest = columns & -Step::kWidth;
  static_assert(std::has_single_bit(uint64_t{Step::kWidth}));
  while (true) {
    for (int64_t column = 0; column < rest; column += Step::kWidth) {
      if (!Step::Whole(column, out, in...)) return false;
    }
    if (rest < columns && !Step::Rest(rest, columns, out, in...)) return false;
    if (--rows == 0) return true;
    out += out_stride;
    (in.Next(), ...);
  }
}

template <typename Step, typename Out, typename... In, size_t... kIndex>
HWY_INLINE bool RunOperands(const BlockOperand* operands, int64_t rows, int64_t columns,
                            std::index_sequence<kIndex...> /*inputs*/) {
  return RunRows<Step>(rows, columns, reinterpret_cast<Out*>(operands[0].data),
                       operands[0].row_stride, Row<In>(operands[1 + kIndex])...);
}

template <typename Step, typename Out, typename... In>
bool RunBlock(const BlockOperand* operands, int64_t rows, int64_t columns) {
  return RunOperands<Step, Out, In...>(operands, rows, columns, std::index_sequence_for<In...>());
}

// How kernels of single elements hold a bool, 0 or 1: GCC vectorises bytes, but not loads of bool.
using Bool = uint8_t;

// For kernels that treat all types of a size alike, and so are compiled once for them.
template <typename T>
using Bits = hwy::UnsignedFromSize<sizeof(T)>;

// Applies a function of single elements, in groups of a fixed size for the compiler to vectorise.
template <auto kFunction>
struct ElementStep {
  static constexpr int64_t kWidth = kSplatElements;

  template <typename Out, typename... In>
  static HWY_INLINE bool Whole(int64_t column, Out* out, Row<In>... in) {
    return Apply(kWidth, out + column, in.At(column)...);
  }

  template <typename Out, typename... In>
  static HWY_INLINE bool Rest(int64_t begin, int64_t end, Out* out, Row<In>... in) {
    return Apply(end - begin, out + begin, in.At(begin)...);
  }

  template <typename Out, typename... In>
  static HWY_INLINE bool Apply(int64_t count, Out* out, const In*... in) {
    // `out` is an operand or apart from it, so no iteration reads what another writes.
#pragma GCC ivdep  // NOLINT(clang-diagnostic-unknown-pragmas)
    for (int64_t i = 0; i < count; ++i) out[i] = kFunction(in[i]...);
    return true;
  }
};

template <auto kFunction, typename Out, typename... In>
constexpr ElementwiseKernel ElementKernelOf(Out (* /*signature*/)(In...)) {
  return RunBlock<ElementStep<kFunction>, Out, In...>;
}

// The kernel of `Out kFunction(In...)`.
template <auto kFunction>
inline constexpr ElementwiseKernel kElementKernel = ElementKernelOf<kFunction>(kFunction);

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
