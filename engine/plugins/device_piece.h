// One piece of a program that runs on a plugin's device.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "engine/plugins/negotiation.h"

namespace gradwire {

// A value while a program runs. It is on the host, on the device, or on both.
struct Resident {
  Tensor host;
  DeviceBuffer device;
};

// Thread-safe. It is compiled at its first run and, if its weights are to be constants, at the
// first with each version's.
class DevicePiece {
 public:
  // `may_be_constant` says for each input whether it is compiled in when it is sealed.
  DevicePiece(Plugin& plugin, bool allow_float16, ProgramPtr program,
              std::vector<bool> may_be_constant)
      : plugin_(plugin),
        program_(std::move(program)),
        may_be_constant_(std::move(may_be_constant)),
        negotiation_(plugin, allow_float16) {}

  // Gives the inputs their copies on the device too. The outputs that are `wanted` come to the
  // host. UNIMPLEMENTED if the device will not compile it.
  absl::StatusOr<std::vector<Resident>> Run(std::vector<Resident>& inputs,
                                            const std::vector<bool>& wanted,
                                            const std::stop_token& stop);

 private:
  struct Compiled {
    std::vector<std::weak_ptr<const void>> weights;  // Each expires with its buffer.
    absl::StatusOr<Executable> executable;
  };

  absl::StatusOr<Executable> CompiledFor(const std::vector<Tensor>& constants,
                                         const std::stop_token& stop);

  Plugin& plugin_;
  const ProgramPtr program_;
  const std::vector<bool> may_be_constant_;

  std::mutex mutex_;
  Negotiation negotiation_;
  std::deque<Compiled> compiled_;  // The most recently used first.
};

// Brings a value to the host, unless it is there.
absl::Status BringToHost(Plugin& plugin, Resident& value, const TensorType& type,
                         const std::stop_token& stop = {});

}  // namespace gradwire
