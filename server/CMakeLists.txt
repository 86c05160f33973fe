find_package(CLI11 REQUIRED)

add_subdirectory(metrics)
add_subdirectory(graphs)
add_subdirectory(scheduling)
add_subdirectory(rpc)

add_executable(gradwire-server flags.cc main.cc)
target_link_libraries(gradwire-server PRIVATE gradwire_rpc CLI11::CLI11)
