// Which build this is. write_build_info.cmake supplies the definitions.
#pragma once

namespace gradwire::server {

extern const char* const kVersion;
extern const char* const kCommit;  // "unknown" if it was not built from a git checkout.

}  // namespace gradwire::server
