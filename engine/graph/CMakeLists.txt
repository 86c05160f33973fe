gradwire_library(graph
  SOURCES control.cc graph.cc route.cc specialize.cc tensor_spec.cc trial.cc
  DEPS gradwire_program absl::flat_hash_map
  PRIVATE_DEPS gradwire_autodiff gradwire_cpu)
