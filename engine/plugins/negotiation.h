// Finds out which operations a device takes, and in which form.
#pragma once

#include <map>
#include <string>

#include "engine/plugins/plugin.h"
#include "engine/program/program.h"

namespace gradwire {

// It remembers the device's answers. One thread at a time.
class Negotiation {
 public:
  Negotiation(Plugin& plugin, bool allow_float16)
      : plugin_(plugin), allow_float16_(allow_float16) {}

  struct Answer {
    bool is_whole = false;  // See HasWholeForm.
    std::string refusal;    // Empty if the device takes it.
  };
  absl::StatusOr<Answer> Ask(const Program& program, ValueId id);

  // The program as the device wants it. `constants` has the value of each input that is to be
  // compiled in, and is empty or absent for the others.
  absl::StatusOr<DeviceProgram> Write(const Program& program, absl::Span<const Tensor> constants);

 private:
  // Empty if the device takes it.
  absl::StatusOr<std::string> Offer(const Program& operation, bool whole);

  Plugin& plugin_;
  bool allow_float16_;
  std::map<std::string, std::string> refusals_;  // By the offer's ONNX.
};

}  // namespace gradwire
