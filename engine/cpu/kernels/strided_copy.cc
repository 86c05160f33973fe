#include "engine/cpu/kernels/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/strided_copy.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename Bits>
void CopyAs(const StridedBlock& from, const StridedBlock& to, int64_t rows, int64_t columns) {
  const auto* const source = reinterpret_cast<const Bits*>(from.data);
  auto* const target = reinterpret_cast<Bits*>(to.data);
  if constexpr (sizeof(Bits) >= 4) {
    if (from.row_stride == 1 && to.column_stride == 1) {
      return TransposeBlock(source, from.column_stride, columns, rows, target, to.row_stride);
    }
  }
  const int64_t from_step = from.column_stride;
  const int64_t to_step = to.column_stride;
  for (int64_t i = 0; i < rows; ++i) {
    const Bits* const from_row = source + i * from.row_stride;
    Bits* const to_row = target + i * to.row_stride;
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to_row, from_row, columns * sizeof(Bits));
    } else {
      for (int64_t j = 0; j < columns; ++j) to_row[j * to_step] = from_row[j * from_step];
    }
  }
}

template <typename T>
bool StreamRows(const BlockOperand* operands, int64_t rows, int64_t columns) {
  const Tag<T> d;
  for (int64_t row = 0; row < rows; ++row) {
    T* const to = reinterpret_cast<T*>(operands[0].data) + row * operands[0].row_stride;
    const T* const from = reinterpret_cast<T*>(operands[1].data) + row * operands[1].row_stride;
    const uintptr_t unaligned = -reinterpret_cast<uintptr_t>(to) / sizeof(T) % kLanes<T>;
    int64_t i = std::min(static_cast<int64_t>(unaligned), columns);
    std::copy_n(from, i, to);
    for (; i + kLanes<T> <= columns; i += kLanes<T>) hn::Stream(hn::LoadU(d, from + i), d, to + i);
    std::copy(from + i, from + columns, to + i);
  }
  return true;
}

ElementwiseKernel StreamKernel(DType dtype) {
  return dtype == DType::kFloat32 ? StreamRows<float> : StreamRows<double>;
}

void CopyBlock(int64_t element_bytes, const StridedBlock& from, const StridedBlock& to,
               int64_t rows, int64_t columns) {
  if (element_bytes == 4) return CopyAs<uint32_t>(from, to, rows, columns);
  if (element_bytes == 8) return CopyAs<uint64_t>(from, to, rows, columns);
  if (element_bytes == 2) return CopyAs<uint16_t>(from, to, rows, columns);
  CopyAs<uint8_t>(from, to, rows, columns);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(CopyBlock);
HWY_EXPORT(StreamKernel);

ElementwiseKernel FindStreamKernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(StreamKernel)(dtype);
}
void FinishStreaming() { hwy::FlushStream(); }

void StridedCopy(int64_t element_bytes, const StridedBlock& from, const StridedBlock& to,
                 int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(CopyBlock)(element_bytes, from, to, rows, columns);
}

}  // namespace gradwire::cpu
#endif
