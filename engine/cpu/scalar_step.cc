// A run of tiny instructions.

#include "engine/cpu/scalarize.h"

namespace gradwire::cpu {
namespace {

class ScalarStep : public Step {
 public:
  ScalarStep(const StepSource& source, ScalarCode code)
      : Step(source, code.nanoseconds()), code_(std::move(code)) {}

  absl::Status Run(const Frame& frame) const override { return code_.Run(frame); }

 private:
  ScalarCode code_;
};

}  // namespace

StepPtr MakeScalarStep(const StepSource& source) {
  const std::vector<Location>& locations = source.memory.locations;
  std::vector<ScalarResult> results;
  results.reserve(source.group.results.size());
  for (const ValueId id : source.group.results) results.push_back({id, locations[id]});
  return std::make_unique<ScalarStep>(
      source, Scalarize(source.program, source.group.chain, locations, results));
}

}  // namespace gradwire::cpu
