gradwire_library(compile
  SOURCES fusion.cc memory_plan.cc overrides.cc widen.cc
  DEPS gradwire_program)
