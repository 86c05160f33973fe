gradwire_library(graphs
  SOURCES registry.cc served_graph.cc turn_queue.cc
  DEPS absl::flat_hash_map gradwire_metrics gradwire_train)
