// Which of the compiled SIMD targets this machine runs.
#pragma once

namespace gradwire::cpu {

// Such as "AVX2" or "NEON".
const char* SimdTargetName();

}  // namespace gradwire::cpu
