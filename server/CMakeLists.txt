find_package(CLI11 REQUIRED)

add_subdirectory(metrics)
add_subdirectory(store)
add_subdirectory(graphs)
add_subdirectory(scheduling)
add_subdirectory(rpc)

add_executable(gradwire-server)
gradwire_sources(gradwire-server)
target_precompile_headers(gradwire-server REUSE_FROM gradwire_rpc_headers)
target_link_libraries(gradwire-server PRIVATE gradwire_rpc CLI11::CLI11)

# CLI11 runs once, and is not worth the optimiser's time.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
