gradwire_library(runtime
  DEPS gradwire_autodiff gradwire_compile gradwire_graph
  PRIVATE_DEPS gradwire_cpu absl::flat_hash_set)
