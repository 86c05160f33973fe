gradwire_library(autodiff
  DEPS gradwire_program
  PRIVATE_DEPS absl::flat_hash_map)
