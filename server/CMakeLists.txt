find_package(CLI11 REQUIRED)

add_subdirectory(metrics)
add_subdirectory(store)
add_subdirectory(graphs)
add_subdirectory(scheduling)
add_subdirectory(rpc)

add_executable(gradwire-server flags.cc graph_folder.cc main.cc model_files.cc)
target_precompile_headers(gradwire-server REUSE_FROM gradwire_rpc_headers)
target_link_libraries(gradwire-server PRIVATE gradwire_rpc CLI11::CLI11)
