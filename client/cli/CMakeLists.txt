find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
# libzip's own CMake package insists on its command-line tools.
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_library(LIBCSV csv REQUIRED)

add_executable(gradwire-cli)
gradwire_sources(gradwire-cli data)
set_property(TARGET gradwire-cli PROPERTY OUTPUT_NAME gradwire)
target_include_directories(gradwire-cli PRIVATE ${PROJECT_SOURCE_DIR})
target_precompile_headers(gradwire-cli REUSE_FROM gradwire_headers)
target_link_libraries(gradwire-cli PRIVATE
  gradwire::client CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::libzip ${LIBCSV})

# CLI11 runs once, and is not worth the optimiser's time.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
