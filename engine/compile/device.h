// What the runtime needs from anything that can run Programs: the CPU, or a plugin.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/program/loop_body.h"
#include "engine/program/program.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

// Lets a caller pass one tensor as both an input and an output, to update it in place. The output
// must have the type of the input, and must not be a plain copy of some other input. A plan
// may instead put another tensor in the output's place, whose bytes are away (see Device::Fetch).
struct Donation {
  int32_t input;
  int32_t output;
};

// Of the instructions that update weights, which no device may compute in less than their
// precision.
inline const Origin& OptimizerOrigin() {
  static const Origin origin = std::make_shared<const std::string>("the optimiser");
  return origin;
}

struct CompileOptions {
  absl::Span<const Donation> donations;
  uint64_t owner = 0;  // The id of the graph that the program comes from.
  // Whether it is all of an Evaluate, whose sealed inputs are the weights of a version.
  bool is_evaluate = false;
};

struct PlanCost {
  int64_t run_bytes = 0;   // Outputs and intermediates.
  double nanoseconds = 0;  // A rough estimate, for one thread.
};

// A compiled Program. Immutable: any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  // The caller has checked that `inputs` have the program's types. An absent output is allocated;
  // a present one is overwritten, and shares memory with no input but a donated one. After an
  // error, outputs hold nothing of use.
  virtual absl::Status Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                           const std::stop_token& stop) const = 0;

  virtual const PlanCost& cost() const = 0;
  // Roughly the memory that the plan itself holds.
  virtual int64_t Footprint() const = 0;
};

// A compiled LoopBody. Immutable too.
class LoopPlan {
 public:
  virtual ~LoopPlan() = default;

  // Runs `trips` trips, or as many as the body's condition allows, and returns how many. The
  // scanned inputs and the stacked outputs have `trips` rows. The carried outputs are allocated.
  virtual absl::StatusOr<int64_t> Run(absl::Span<const Tensor* const> inputs,
                                      absl::Span<Tensor> outputs, int64_t trips,
                                      const std::stop_token& stop) const = 0;

  virtual const PlanCost& cost() const = 0;  // Of one trip.
  virtual int64_t Footprint() const = 0;
};

// Thread-safe, and outlives its plans.
class Device {
 public:
  virtual ~Device() = default;

  virtual absl::string_view name() const = 0;
  virtual absl::StatusOr<std::unique_ptr<const Plan>> Compile(ProgramPtr program,
                                                              const CompileOptions& options) = 0;
  // Unless the device knows better, a Plan of the body that the host runs for each trip.
  virtual absl::StatusOr<std::unique_ptr<const LoopPlan>> CompileLoop(const LoopBody& body,
                                                                      uint64_t owner);

  // A donated output may stay on the device, where this device's plans find it again. Anything else
  // calls this before it reads or writes such a tensor.
  virtual absl::Status Fetch(const Tensor& /*tensor*/) { return absl::OkStatus(); }

  // For work that must be exact, such as looking for NaN.
  virtual Device& host() { return *this; }
};

}  // namespace gradwire
