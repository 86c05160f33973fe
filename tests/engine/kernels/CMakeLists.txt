gradwire_test(elementwise_test
  SOURCES accuracy_test.cc block_test.cc reference.cc special_values_test.cc values.cc
  DEPS gradwire_kernels)
