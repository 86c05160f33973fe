# Times taken under a sanitizer mean nothing.
if(GRADWIRE_SANITIZE)
  return()
endif()

add_executable(gradwire-engine-bench engine_bench.cc)
target_link_libraries(gradwire-engine-bench
                      PRIVATE gradwire_onnx gradwire_runtime gradwire_train absl::flags_parse)

add_executable(gradwire-limit-bench limit_bench.cc)
target_link_libraries(gradwire-limit-bench PRIVATE gradwire_cpu absl::flags_parse)

add_subdirectory(wire)
