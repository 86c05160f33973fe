gradwire_library(runtime
  SOURCES
    batch_level.cc binding.cc derivatives.cc eager_level.cc engine.cc gradient_call.cc
    graph_function.cc jvp_level.cc
    kept_tape.cc level.cc plan_cache.cc run_loop.cc run_route.cc runtime.cc stacker.cc
    staging_level.cc tape.cc
  DEPS gradwire_autodiff gradwire_compile gradwire_graph
  PRIVATE_DEPS gradwire_cpu absl::flat_hash_set)
