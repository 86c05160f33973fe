add_executable(gradwire-newton newton.cc)
target_link_libraries(gradwire-newton PRIVATE gradwire::client)
