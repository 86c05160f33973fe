gradwire_library(train DEPS gradwire_runtime)
