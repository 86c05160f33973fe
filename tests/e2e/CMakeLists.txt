# Beside the server, where test_crash.py looks for it.
add_library(gradwire-faulty-disk MODULE faulty_disk.cc)
set_target_properties(gradwire-faulty-disk PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
