gradwire_library(scheduling
  SOURCES scheduler.cc training_run.cc worker_pool.cc
  DEPS gradwire_graphs)
