find_package(civetweb REQUIRED)
find_package(prometheus-cpp REQUIRED)

gradwire_library(metrics
  DEPS gradwire_plugins gradwire_runtime prometheus-cpp::core
  PRIVATE_DEPS civetweb::civetweb)
