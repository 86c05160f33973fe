gradwire_library(program
  SOURCES activation_patterns.cc builder.cc decompose.cc ops.cc program.cc simplify.cc
  DEPS gradwire_tensor
  PRIVATE_DEPS absl::flat_hash_map absl::hash)
