// Kinds of option that several commands have.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <format>
#include <map>
#include <string>
#include <vector>

namespace gradwire::cli {

inline CLI::Validator AtLeast(int64_t least) {
  return {[least](const std::string& text) {
            int64_t number = 0;
            const bool valid = CLI::detail::lexical_cast(text, number) && number >= least;
            return valid ? ""
                         : std::format("expected a whole number from {}, got '{}'", least, text);
          },
          ""};
}

// An option that may be repeated, with one value each time, so that it swallows no DATA.
template <typename T>
CLI::Option* AddRepeated(CLI::App& app, const char* name, std::vector<T>& values, const char* type,
                         const char* help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

// An option whose value is one of the words in `choices`.
template <typename T>
void AddChoice(CLI::App& app, const char* name, T& field, const std::map<std::string, T>& choices,
               const char* help) {
  app.add_option(name)
      ->description(help)
      ->type_name("")
      ->check(CLI::IsMember(choices))
      ->each([&field, choices](const std::string& word) { field = choices.at(word); });
}

}  // namespace gradwire::cli
