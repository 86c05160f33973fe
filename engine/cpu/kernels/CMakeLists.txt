find_package(hwy REQUIRED)

gradwire_library(kernels DEPS gradwire_tensor hwy::hwy)
# SSSE3 adds nothing over its neighbours, and kernels keep vectors in arrays, which SVE's cannot be.
set(left_out HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)
if(GRADWIRE_SANITIZE)
  # All targets share their source, and each takes minutes to instrument.
  string(APPEND left_out |HWY_SSE4|HWY_AVX3)
endif()
target_compile_definitions(gradwire_kernels PUBLIC "HWY_DISABLED_TARGETS=(${left_out})")
# These take longest to compile, and GCC vectorises their fallback for SSE2.
set_source_files_properties(cast.cc discrete.cc PROPERTIES
  COMPILE_OPTIONS "-UHWY_DISABLED_TARGETS;-DHWY_DISABLED_TARGETS=(${left_out}|HWY_SSE4)")
# The fallback is then plain scalars. Emulated vectors take longer to compile than all other targets.
target_compile_definitions(gradwire_kernels PUBLIC HWY_BROKEN_EMU128=1)
# Kernels say where they fuse a multiply and an add, so results do not depend on the compiler.
target_compile_options(gradwire_kernels PRIVATE -ffp-contract=off -fno-math-errno)
# Each file includes itself once for each SIMD target.
set_target_properties(gradwire_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD OFF)
# The simulator's plugin has a private copy.
set_target_properties(gradwire_kernels PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
if(GRADWIRE_SANITIZE)
  # Checking the address and scope of every temporary vector makes a file take minutes to compile.
  # Loads, stores and arithmetic are still checked.
  target_compile_options(gradwire_kernels PRIVATE
    -fno-sanitize=null,alignment,object-size,pointer-overflow -fno-sanitize-address-use-after-scope)
endif()
