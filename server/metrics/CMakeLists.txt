find_package(civetweb REQUIRED)
find_package(prometheus-cpp REQUIRED)

gradwire_library(metrics
  SOURCES graph_metrics.cc metrics.cc metrics_endpoint.cc
  DEPS gradwire_runtime prometheus-cpp::core
  PRIVATE_DEPS civetweb::civetweb)
