gradwire_library(graph
  DEPS gradwire_program absl::flat_hash_map
  PRIVATE_DEPS gradwire_autodiff gradwire_cpu)
