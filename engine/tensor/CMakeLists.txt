gradwire_library(tensor
  DEPS absl::function_ref absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
