gradwire_library(program
  DEPS gradwire_tensor
  PRIVATE_DEPS absl::flat_hash_map absl::hash)
