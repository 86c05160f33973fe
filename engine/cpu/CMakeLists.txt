find_package(asmjit REQUIRED)

add_subdirectory(kernels)

gradwire_library(cpu
  DEPS gradwire_compile
  PRIVATE_DEPS asmjit::asmjit gradwire_kernels absl::flat_hash_map)
