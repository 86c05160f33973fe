find_package(Protobuf REQUIRED)  # ONNX's package names its target without looking for it.
find_package(ONNX REQUIRED)

gradwire_library(onnx
  FOLDERS export format operators rewrites
  DEPS gradwire_graph
  PRIVATE_DEPS gradwire_compile onnx absl::flat_hash_map absl::flat_hash_set absl::node_hash_map)
