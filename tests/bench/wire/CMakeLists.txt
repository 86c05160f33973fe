find_package(gRPC REQUIRED)

add_executable(gradwire-wire-bench)
gradwire_sources(gradwire-wire-bench)
target_include_directories(gradwire-wire-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(gradwire-wire-bench
                      PRIVATE absl::flags_parse absl::synchronization gradwire_proto gRPC::grpc++)
