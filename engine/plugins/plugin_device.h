// A plugin as a Device: each program runs there as far as it can, and otherwise on the CPU.
#pragma once

#include <memory>

#include "engine/compile/device.h"
#include "engine/plugins/partitioned_plan.h"

namespace gradwire {

class PluginDevice : public Device {
 public:
  explicit PluginDevice(const Sides& sides) : sides_(sides) {}

  absl::string_view name() const override { return sides_.plugin.name(); }
  absl::StatusOr<std::unique_ptr<const Plan>> Compile(ProgramPtr program,
                                                      const CompileOptions& options) override;
  absl::StatusOr<std::unique_ptr<const LoopPlan>> CompileLoop(const LoopBody& body,
                                                              uint64_t owner) override;
  absl::Status Fetch(const Tensor& tensor) override { return FetchFrom(sides_.plugin, tensor); }
  Device& host() override { return sides_.cpu; }

 private:
  Sides sides_;
};

}  // namespace gradwire
