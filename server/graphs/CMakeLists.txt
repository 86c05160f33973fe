gradwire_library(graphs
  SOURCES registry.cc served_graph.cc tape_store.cc turn_queue.cc
  DEPS gradwire_metrics gradwire_train)
