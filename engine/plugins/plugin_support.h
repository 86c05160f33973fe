// For the plugins that are written in C++: exceptions in place of status codes.
#pragma once

#include <cstdio>
#include <exception>
#include <map>
#include <new>
#include <stdexcept>
#include <string>

#include "gradwire/plugin.h"

namespace gradwire::plugin {

// Work that the device declines. Any other exception is a failure.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs `body`, which may return a status of its own.
template <typename Body>
GwStatus Guarded(GwError* error, const Body& body) noexcept {
  const auto failure = [&](GwStatus status, const char* message) {
    std::snprintf(error->message, error->capacity, "%s", message);
    return status;
  };
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return GW_OK;
    } else {
      return body();
    }
  } catch (const Unsupported& refusal) {
    return failure(GW_UNSUPPORTED, refusal.what());
  } catch (const std::bad_alloc&) {
    return failure(GW_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& exception) {
    return failure(GW_FAILED, exception.what());
  }
}

// `defaults`, with the given values in their places. Throws for any other key.
inline std::map<std::string, std::string> ReadOptions(const GwOptions& options,
                                                      std::map<std::string, std::string> defaults) {
  for (size_t i = 0; i < options.count; ++i) {
    const auto known = defaults.find(options.keys[i]);
    if (known == defaults.end()) {
      std::string message = std::string("there is no option '") + options.keys[i] + "' (options:";
      for (const auto& [key, value] : defaults) message += " " + key;
      throw std::invalid_argument(message + ")");
    }
    known->second = options.values[i];
  }
  return defaults;
}

}  // namespace gradwire::plugin
