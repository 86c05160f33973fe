// The loop over rows, splats and tails that makes an ElementwiseKernel of a function.

#if defined(GRADWIRE_BLOCK_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_BLOCK_LOOP_INL_H
#undef GRADWIRE_BLOCK_LOOP_INL_H
#else
#define GRADWIRE_BLOCK_LOOP_INL_H
#endif

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "engine/cpu/kernels/elementwise.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// Walks along one row of an operand.
template <typename T>
class Cursor {
 public:
  HWY_INLINE Cursor(const BlockOperand& operand, int64_t row)
      : next_(reinterpret_cast<const T*>(operand.data) + row * operand.row_stride),
        advance_(operand.splat ? 0 : 1) {}

  // The next `count` elements, where count <= kSplatElements.
  HWY_INLINE const T* Take(int64_t count) {
    const T* taken = next_;
    next_ += advance_ * count;
    return taken;
  }

 private:
  const T* next_;
  int64_t advance_;
};

// A Step computes part of a row, and returns false if an element has no result:
//   Whole(out, cursors...)        Step::kWidth elements
//   Rest(count, out, cursors...)  the last 0 < count < Step::kWidth
template <typename Step, typename Out, typename... In>
HWY_INLINE bool RunRow(int64_t count, Out* out, Cursor<In>... in) {
  for (; count >= Step::kWidth; count -= Step::kWidth, out += Step::kWidth) {
    if (!Step::Whole(out, in...)) return false;
  }
  return count == 0 || Step::Rest(count, out, in...);
}

template <typename Step, typename Out, typename... In, size_t... kIndex>
HWY_INLINE bool RunRows(const BlockOperand* operands, int64_t rows, int64_t columns,
                        std::index_sequence<kIndex...> /*inputs*/) {
  for (int64_t row = 0; row < rows; ++row) {
    Out* out = reinterpret_cast<Out*>(operands[0].data) + row * operands[0].row_stride;
    if (!RunRow<Step>(columns, out, Cursor<In>(operands[1 + kIndex], row)...)) return false;
  }
  return true;
}

template <typename Step, typename Out, typename... In>
bool RunBlock(const BlockOperand* operands, int64_t rows, int64_t columns) {
  return RunRows<Step, Out, In...>(operands, rows, columns, std::index_sequence_for<In...>());
}

// Applies a function of single elements, in groups of a fixed size for the compiler to vectorise.
template <auto kFunction>
struct ElementStep {
  static constexpr int64_t kWidth = kSplatElements;

  template <typename Out, typename... In>
  static HWY_INLINE bool Whole(Out* out, Cursor<In>&... in) {
    return Apply(kWidth, out, in.Take(kWidth)...);
  }

  template <typename Out, typename... In>
  static HWY_INLINE bool Rest(int64_t count, Out* out, Cursor<In>&... in) {
    return Apply(count, out, in.Take(count)...);
  }

  template <typename Out, typename... In>
  static HWY_INLINE bool Apply(int64_t count, Out* out, const In*... in) {
    // `out` is an operand or apart from it, so no iteration reads what another writes.
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      const auto result = kFunction(in[i]...);
      if constexpr (requires { result.has_value(); }) {
        if (!result.has_value()) return false;
        out[i] = *result;
      } else {
        out[i] = result;
      }
    }
    return true;
  }
};

template <auto kFunction, typename Out, typename... In>
constexpr ElementwiseKernel ElementKernelOf(Out (* /*signature*/)(In...)) {
  return RunBlock<ElementStep<kFunction>, Out, In...>;
}

template <auto kFunction, typename Out, typename... In>
constexpr ElementwiseKernel ElementKernelOf(std::optional<Out> (* /*signature*/)(In...)) {
  return RunBlock<ElementStep<kFunction>, Out, In...>;
}

// The kernel of `Out kFunction(In...)`. One that can fail returns std::optional<Out>.
template <auto kFunction>
inline constexpr ElementwiseKernel kElementKernel = ElementKernelOf<kFunction>(kFunction);

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
