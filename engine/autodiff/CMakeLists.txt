gradwire_library(autodiff
  SOURCES batch.cc jvp.cc linearity.cc linearize.cc transpose.cc
  DEPS gradwire_program
  PRIVATE_DEPS absl::flat_hash_map)
