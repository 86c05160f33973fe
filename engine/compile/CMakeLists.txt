gradwire_library(compile
  SOURCES fusion.cc memory_plan.cc widen.cc
  DEPS gradwire_program)
