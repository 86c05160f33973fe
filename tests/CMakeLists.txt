find_package(GTest REQUIRED)
include(GoogleTest)

function(gradwire_test name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;DEPS" ${ARGN})
  gradwire_sources(sources ${ARG_FOLDERS})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_DEPS} GTest::gmock GTest::gtest_main)
  # Test bodies are not worth the optimiser's time.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

add_subdirectory(engine)
if(GRADWIRE_BUILD_SERVER)
  add_subdirectory(server)
  add_subdirectory(client)
  add_subdirectory(bench)
endif()
