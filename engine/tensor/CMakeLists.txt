gradwire_library(tensor
  SOURCES buffer.cc dtype.cc shape.cc tensor.cc
  DEPS absl::function_ref absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
