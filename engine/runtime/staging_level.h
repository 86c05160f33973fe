// The bottom level that joins the programs run under it into one.
#pragma once

#include "engine/runtime/level.h"

namespace gradwire {

class StagingLevel : public Level {
 public:
  // The routine that `function` amounts to on arguments of these types, or NeedsData if the data
  // decides what it does. Only the limits and the stop token of `call` are used.
  static absl::StatusOr<Routine> Stage(const CallContext& call, const Function& function,
                                       absl::Span<const TensorType> types);

  // The types of its results, without computing them. Where a branch or a loop's length depends on
  // the data but the types do not, they are still found. Only `known` arguments that are present
  // are read.
  static absl::StatusOr<std::vector<TensorType>> InferTypes(const CallContext& call,
                                                            const Function& function,
                                                            absl::Span<const TensorType> types,
                                                            absl::Span<const Tensor> known = {});

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Repeated> Repeat(const LoopBody& /*body*/, int64_t /*most*/,
                                  VarSpan /*arguments*/) override {
    return NeedsData();
  }

 private:
  using Level::Level;

  static absl::StatusOr<Routine> StageIn(CallContext::Mode mode, const CallContext& call,
                                         const Function& function,
                                         absl::Span<const TensorType> types,
                                         absl::Span<const Tensor> known);
  Values Staged(VarSpan vars);

  Builder builder_;
};

// While only types are being found: values of these types, of which nothing else is known.
absl::StatusOr<Vars> Unknown(Level& level, absl::Span<const TensorType> types);

}  // namespace gradwire
