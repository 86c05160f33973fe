gradwire_test(server_test
  SOURCES codec_test.cc graphs_test.cc scheduling_test.cc tape_store_test.cc
  DEPS gradwire_onnx gradwire_rpc)
