find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

gradwire_plugin(npu-sim gradwire_kernels onnx_proto)
