add_subdirectory(kernels)

gradwire_library(cpu
  DEPS gradwire_compile
  PRIVATE_DEPS gradwire_kernels absl::flat_hash_map)
