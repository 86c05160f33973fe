find_package(gRPC REQUIRED)

add_executable(gradwire-wire-bench empty_server.cc load_client.cc wire_bench.cc)
target_include_directories(gradwire-wire-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gradwire-wire-bench
                      PRIVATE absl::flags_parse absl::synchronization gradwire_proto gRPC::grpc++)
