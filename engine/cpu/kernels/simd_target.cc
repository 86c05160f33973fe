#include "engine/cpu/kernels/simd_target.h"

#include "hwy/highway.h"

namespace gradwire::cpu {

const char* SimdTargetName() {
  // The best target has the lowest bit.
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

}  // namespace gradwire::cpu
