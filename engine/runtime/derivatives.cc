#include "engine/runtime/derivatives.h"

#include "engine/program/ops.h"
#include "engine/runtime/batch_level.h"
#include "engine/runtime/jvp_level.h"
#include "engine/runtime/stacker.h"
#include "engine/runtime/tape.h"

namespace gradwire {
namespace {

// Rows `0` to `count` of an identity matrix, from column `offset` on, each in the shape of `type`.
absl::StatusOr<Var> Basis(Level& level, int64_t count, int64_t offset, const TensorType& type) {
  const auto basis = [&](Builder& builder, ValueSpan /*unused*/) {
    const Value rows = Reshape(Iota(builder, count) - static_cast<double>(offset), {count, 1});
    return Values{Reshape(Cast(Equal(rows, Iota(builder, type.size())), type.dtype),
                          Joined({count}, type.shape))};
  };
  GW_ASSIGN_OR_RETURN(Vars results, level.Apply(CacheKey("basis", count, offset, type), {}, basis));
  return std::move(results[0]);
}

int64_t TotalSize(VarSpan variables, const Positions& wrt) {
  int64_t total = 0;
  for (const int32_t i : wrt) total += variables[i].type().size();
  return total;
}

absl::Status CheckJacobianFits(const Level& level, const TensorType& term, int64_t columns) {
  return Within(level.context().CheckRoomFor(static_cast<double>(term.bytes()) *
                                             static_cast<double>(columns)),
                "a derivative of ", term.size(), " by ", columns, " elements");
}

absl::StatusOr<Jet> ForwardJacobian(Level& level, const JetFunction& function, const Positions& wrt,
                                    VarSpan variables) {
  const int64_t total = TotalSize(variables, wrt);
  Vars tangents;
  Dims offsets = {0};
  for (const int32_t i : wrt) {
    GW_ASSIGN_OR_RETURN(tangents.emplace_back(),
                        Basis(level, total, offsets.back(), variables[i].type()));
    offsets.push_back(offsets.back() + variables[i].type().size());
  }
  GW_ASSIGN_OR_RETURN(Jet jet, JvpOf(function, wrt, std::move(tangents))(level, variables));
  Vars blocks;
  for (const Var& columns : jet.terms) {
    const TensorType term = RowType(columns.type());
    for (size_t i = 0; i < wrt.size(); ++i) {
      const TensorType& variable = variables[wrt[i]].type();
      const auto block = [&](ValueSpan in) {
        const Value part =
            Slice(Reshape(in[0], {total, term.size()}), 0, offsets[i], variable.size());
        return Cast(Reshape(Transpose(part, {1, 0}), Joined(term.shape, variable.shape)),
                    variable.dtype);
      };
      GW_ASSIGN_OR_RETURN(blocks.emplace_back(),
                          level.Compute(CacheKey("block", offsets[i], variable), {columns}, block));
    }
  }
  return Jet{std::move(jet.value), std::move(blocks)};
}

// Reverse mode finds the size of the output on its way, and in kAuto gives way if that is the
// larger.
absl::StatusOr<Jet> Jacobian(Level& level, const JetFunction& function, const Positions& wrt,
                             JacobianMode mode, VarSpan variables) {
  if (mode == JacobianMode::kForward) return ForwardJacobian(level, function, wrt, variables);
  const int64_t total = TotalSize(variables, wrt);
  TensorType term;
  bool gave_way = false;
  const auto rows = [&](Level& below, const TensorType& type) -> absl::StatusOr<Var> {
    term = type;
    GW_RETURN_IF_ERROR(CheckJacobianFits(below, type, total));
    gave_way = mode == JacobianMode::kAuto && type.size() > total;
    if (gave_way) return absl::CancelledError();
    return type.size() == 1 ? below.Fill(type, 1) : Basis(below, type.size(), 0, type);
  };
  absl::StatusOr<Jet> jet = VjpOf(function, wrt, rows)(level, variables);
  if (gave_way) return ForwardJacobian(level, function, wrt, variables);
  GW_RETURN_IF_ERROR(jet.status());
  for (size_t i = 0; i < wrt.size(); ++i) {
    GW_ASSIGN_OR_RETURN(
        jet->terms[i],
        level.Reshaped(jet->terms[i], Joined(term.shape, variables[wrt[i]].type().shape)));
  }
  return jet;
}

// Applies `change` to the value and each term.
template <typename Change>
absl::Status ChangeEach(Jet& jet, const Change& change) {
  GW_ASSIGN_OR_RETURN(jet.value, change(jet.value, 0));
  for (size_t i = 0; i < jet.terms.size(); ++i) {
    GW_ASSIGN_OR_RETURN(jet.terms[i], change(jet.terms[i], i + 1));
  }
  return absl::OkStatus();
}

absl::StatusOr<Jet> AllExamplesAtOnce(Level& level, const JetFunction& function,
                                      const Positions& split, Vars variables) {
  BatchLevel batch(&level);
  for (const int32_t i : split) {
    Dims shape = variables[i].type().shape;
    shape.insert(shape.begin() + 1, 1);
    GW_ASSIGN_OR_RETURN(const Var rows, level.Reshaped(variables[i], shape));
    variables[i] = batch.Split(rows);
  }
  GW_ASSIGN_OR_RETURN(Jet jet, function(batch, variables));
  GW_RETURN_IF_ERROR(
      ChangeEach(jet, [&](const Var& value, size_t /*unused*/) { return batch.Stack(value); }));
  return jet;
}

absl::StatusOr<Jet> OneExampleAtATime(Level& level, const JetFunction& function,
                                      const Positions& split, VarSpan variables) {
  const int64_t rows = variables[split[0]].type().shape[0];
  if (rows == 0) return InvalidArgument("there are no examples");
  std::vector<Stacker> stacks;
  Vars example(variables.begin(), variables.end());
  Jet jet;
  for (int64_t row = 0; row < rows; ++row) {
    const Var index(Tensor::Of<int64_t>({1}, {row}));
    for (const int32_t i : split) {
      GW_ASSIGN_OR_RETURN(example[i],
                          level.Compute(CacheKey("row"), {variables[i], index},
                                        [](ValueSpan in) { return Gather(in[0], in[1], 0); }));
    }
    GW_ASSIGN_OR_RETURN(jet, function(level, example));
    stacks.resize(1 + jet.terms.size());
    GW_RETURN_IF_ERROR(ChangeEach(jet, [&](const Var& value, size_t i) -> absl::StatusOr<Var> {
      GW_ASSIGN_OR_RETURN(Var part, level.Reshaped(value, Joined({1}, value.type().shape)));
      GW_RETURN_IF_ERROR(stacks[i].Push(level, std::move(part)));
      return row + 1 < rows ? Var() : stacks[i].Take(level);
    }));
  }
  return jet;
}

}  // namespace

JetFunction VjpOf(JetFunction function, Positions wrt, CotangentFor cotangent) {
  return [function = std::move(function), wrt = std::move(wrt), cotangent = std::move(cotangent)](
             Level& level, VarSpan variables) -> absl::StatusOr<Jet> {
    BatchLevel batch(&level);
    Tape tape(&batch);
    Vars traced(variables.begin(), variables.end());
    for (const int32_t i : wrt) traced[i] = tape.Watch(traced[i]);
    GW_ASSIGN_OR_RETURN(const Jet jet, function(tape, traced));
    const TensorType& type = jet.terms[0].type();
    GW_ASSIGN_OR_RETURN(Var seed, cotangent(level, type));
    if (seed.type().rank() > type.rank()) seed = batch.Split(seed);
    GW_ASSIGN_OR_RETURN(Vars gradients, tape.Backward(jet.terms, {seed}, Pick(traced, wrt)));
    for (Var& gradient : gradients) {
      GW_ASSIGN_OR_RETURN(gradient, batch.Stack(gradient));
    }
    return Jet{tape.Unwrap(jet.value), std::move(gradients)};
  };
}

JetFunction JvpOf(JetFunction function, Positions wrt, Vars tangents) {
  return [function = std::move(function), wrt = std::move(wrt), tangents = std::move(tangents)](
             Level& level, VarSpan variables) -> absl::StatusOr<Jet> {
    BatchLevel batch(&level);
    JvpLevel forward(&batch);
    Vars traced(variables.begin(), variables.end());
    for (size_t i = 0; i < wrt.size(); ++i) {
      Var& variable = traced[wrt[i]];
      const bool many = tangents[i].type().rank() > variable.type().rank();
      variable = forward.Seed(variable, many ? batch.Split(tangents[i]) : tangents[i]);
    }
    GW_ASSIGN_OR_RETURN(Jet jet, function(forward, traced));
    for (Var& term : jet.terms) {
      GW_ASSIGN_OR_RETURN(const Var tangent, forward.TangentOf(term));
      GW_ASSIGN_OR_RETURN(term, batch.Stack(tangent));
    }
    return Jet{forward.Unwrap(jet.value), std::move(jet.terms)};
  };
}

JetFunction JacobianOf(JetFunction function, Positions wrt, JacobianMode mode) {
  return [function = std::move(function), wrt = std::move(wrt), mode](Level& level,
                                                                      VarSpan variables) {
    return Jacobian(level, function, wrt, mode, variables);
  };
}

JetFunction PerExample(JetFunction function, Positions split) {
  return
      [function = std::move(function), split = std::move(split)](Level& level, VarSpan variables) {
        absl::StatusOr<Jet> jet =
            AllExamplesAtOnce(level, function, split, {variables.begin(), variables.end()});
        // Each example may take its own branches.
        if (!IsNeedsData(jet.status()) || level.context().mode != CallContext::Mode::kEager)
          return jet;
        return OneExampleAtATime(level, function, split, variables);
      };
}

}  // namespace gradwire
