# Runs at every build, and touches OUTPUT only when VERSION or the commit has changed.
execute_process(COMMAND git --git-dir=${SOURCE_DIR}/.git rev-parse --short=12 HEAD
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE
                RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "server/rpc/build_info.h"

const char* const gradwire::server::kVersion = "@VERSION@";
const char* const gradwire::server::kCommit = "@commit@";
]] @ONLY)
