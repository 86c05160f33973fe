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

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()

# GCC sees uninitialised reads that are not there in every absl::InlinedVector.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-maybe-uninitialized)
if(GRADWIRE_SANITIZE)
  add_compile_options(-fsanitize=${GRADWIRE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  # Abseil's and gRPC's headers would poison memory that their uninstrumented libraries go on to use.
  add_compile_options(-U__SANITIZE_ADDRESS__)
  add_link_options(-fsanitize=${GRADWIRE_SANITIZE})
endif()

find_package(absl REQUIRED)

# The sources in the current folder and in the folders named.
function(gradwire_sources variable)
  set(patterns . ${ARGN})
  list(TRANSFORM patterns APPEND /*.cc)
  file(GLOB found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# One library a folder. DEPS may only name folders further down the layout in docs/architecture.md.
function(gradwire_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;DEPS;PRIVATE_DEPS" ${ARGN})
  gradwire_sources(sources ${ARG_FOLDERS})
  add_library(gradwire_${name} STATIC ${sources})
  target_include_directories(gradwire_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(gradwire_${name} PUBLIC ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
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
