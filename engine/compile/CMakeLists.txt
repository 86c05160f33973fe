gradwire_library(compile DEPS gradwire_program)
