# Optional: set OpenVINO_DIR to what openvino.utils.get_cmake_path() gives. The runtime is not built
# with sanitizers, and their allocator does not get on with its own.
find_package(OpenVINO QUIET COMPONENTS Runtime)
if(OpenVINO_FOUND AND NOT GRADWIRE_SANITIZE)
  gradwire_plugin(openvino openvino::runtime)
endif()
