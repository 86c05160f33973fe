find_package(gRPC REQUIRED)
find_package(spdlog REQUIRED)

set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cc)
add_custom_target(gradwire_build_info
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${build_info} -P ${CMAKE_CURRENT_SOURCE_DIR}/write_build_info.cmake
  BYPRODUCTS ${build_info})

gradwire_library(rpc
  SOURCES ${build_info} byte_buffers.cc call.cc compute_handlers.cc graph_handlers.cc
          message_writer.cc methods.cc numbers.cc poller.cc rpc_server.cc server_handlers.cc
          tensor_decoder.cc text.cc train_config.cc train_handlers.cc
  DEPS gradwire_proto gradwire_scheduling gRPC::grpc++ spdlog::spdlog
  PRIVATE_DEPS absl::synchronization gradwire_onnx gRPC::grpc++_reflection)
