add_subdirectory(kernels)

gradwire_library(cpu
  SOURCES
    chain.cc chain_step.cc cpu_device.cc indexing_steps.cc layout_steps.cc matmul_step.cc
    reduce_step.cc scalar_code.cc scalar_step.cc softmax_step.cc step.cc thread_pool.cc
  DEPS gradwire_compile
  PRIVATE_DEPS gradwire_kernels absl::flat_hash_map)
