cmake_minimum_required(VERSION 3.25)
project(gradwire VERSION 0.1.0 LANGUAGES C CXX)

option(GRADWIRE_BUILD_SERVER "Build the server, and not the engine alone" ON)
option(GRADWIRE_BUILD_TESTS "Build the tests and benchmarks" ON)
set(GRADWIRE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them: address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  # Without these it would pass over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -pthread)
# GCC sees uninitialised reads that are not there in every absl::InlinedVector.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(GRADWIRE_SANITIZE)
  add_compile_options(-fsanitize=${GRADWIRE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  # Abseil's and gRPC's headers would poison memory that their uninstrumented libraries go on to use.
  add_compile_options(-U__SANITIZE_ADDRESS__)
  add_link_options(-fsanitize=${GRADWIRE_SANITIZE})
endif()

find_package(absl REQUIRED)

# Parsing these takes most of a file's compile time, so targets share them precompiled.
set(GRADWIRE_COMMON_HEADERS
  <algorithm> <atomic> <chrono> <cmath> <deque> <functional> <map> <memory> <mutex> <numeric>
  <optional> <set> <stop_token> <string> <variant> <vector> <absl/container/flat_hash_map.h>
  <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h> <absl/status/statusor.h>
  <absl/strings/str_cat.h> <absl/strings/str_join.h>)

# A target that others name in REUSE_FROM. They must have its compile options.
function(gradwire_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_precompile_headers(${name} PRIVATE ${GRADWIRE_COMMON_HEADERS} ${ARGN})
endfunction()

gradwire_precompiled(gradwire_headers)
if(GRADWIRE_BUILD_SERVER)
  gradwire_precompiled(gradwire_rpc_headers <google/protobuf/message.h> <grpcpp/grpcpp.h>)
endif()

# The sources in the current folder and in the folders named.
function(gradwire_sources variable)
  set(patterns . ${ARGN})
  list(TRANSFORM patterns APPEND /*.cc)
  file(GLOB found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# One library a folder. DEPS may only name folders further down the layout in docs/architecture.md.
function(gradwire_library name)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "FOLDERS;DEPS;PRIVATE_DEPS"
                        PRECOMPILED gradwire_headers ${ARGN})
  gradwire_sources(sources ${ARG_FOLDERS})
  add_library(gradwire_${name} STATIC ${sources})
  target_include_directories(gradwire_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(gradwire_${name} PUBLIC ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
  target_precompile_headers(gradwire_${name} REUSE_FROM ${ARG_PRECOMPILED})
endfunction()

add_subdirectory(engine)
if(GRADWIRE_BUILD_SERVER)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client/cpp)
  add_subdirectory(examples)
endif()
if(GRADWIRE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
