find_package(Protobuf REQUIRED)  # ONNX's package names its target without looking for it.
find_package(ONNX REQUIRED)

gradwire_library(onnx
  SOURCES
    assemble.cc flatten.cc import.cc initializers.cc node_reader.cc operator.cc scope.cc
    pytorch_marks.cc unmerge.cc
    format/binary.cc format/model_proto.cc format/reach.cc format/tensor_proto.cc format/text.cc
    format/text_checks.cc
    operators/activations.cc operators/arithmetic.cc operators/common.cc operators/indexing.cc
    operators/layers.cc operators/logic.cc operators/losses.cc operators/reductions.cc
    operators/shapes.cc operators/values.cc
    rewrites/scans.cc rewrites/slices.cc rewrites/sparse_operators.cc rewrites/sparse_tensors.cc
  DEPS gradwire_graph
  PRIVATE_DEPS onnx absl::flat_hash_map absl::flat_hash_set absl::node_hash_map)
