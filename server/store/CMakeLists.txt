find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_library(XXHASH xxhash REQUIRED)

gradwire_library(store
  PRECOMPILED gradwire_rpc_headers
  DEPS gradwire_onnx gradwire_proto gradwire_train
  PRIVATE_DEPS SQLite3::SQLite3 ${XXHASH})
