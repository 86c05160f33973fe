gradwire_library(runtime
  SOURCES binding.cc engine.cc level.cc plan_cache.cc run_route.cc runtime.cc tape.cc
  DEPS gradwire_autodiff gradwire_compile gradwire_graph
  PRIVATE_DEPS gradwire_cpu)
