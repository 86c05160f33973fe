#include "engine/runtime/gradient_call.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "engine/runtime/derivatives.h"
#include "engine/runtime/graph_function.h"

namespace gradwire {
namespace {

using Kind = GradientCall::Kind;
using Names = std::vector<absl::string_view>;

constexpr size_t kMaxOrder = 16;

bool IsOneOrMany(const TensorType& given, const TensorType& type) {
  return given == type || (given.rank() == type.rank() + 1 && RowType(given) == type);
}

absl::Status CheckFields(const GradientCall& call, const Names& tangents) {
  const bool takes_tangents = call.kind == Kind::kJvp || call.kind == Kind::kHvp;
  if (takes_tangents && tangents.empty())
    return InvalidArgument("`tangents` must hold at least one tensor");
  if (!takes_tangents && !tangents.empty()) {
    return InvalidArgument("only a JVP or a Hessian-vector product takes `tangents`");
  }
  if (call.cotangent && call.kind != Kind::kVjp && call.kind != Kind::kHvp &&
      call.kind != Kind::kPerExample) {
    return InvalidArgument("only a gradient or a Hessian-vector product takes a `cotangent`");
  }
  if (call.kind == Kind::kJvp && !call.wrt.empty())
    return InvalidArgument("a JVP takes `tangents`, and no `wrt`");
  if (call.kind != Kind::kMixed) GW_RETURN_IF_ERROR(CheckDistinct(call.wrt, "wrt"));
  if (call.kind == Kind::kMixed && call.wrt.size() > kMaxOrder) {
    return InvalidArgument("a derivative of order ", call.wrt.size(), " is past the limit of ",
                           kMaxOrder);
  }
  return CheckDistinct(tangents, "tangents");
}

std::vector<std::string> ResultNames(Kind kind, const std::string& of, const Names& wrt) {
  std::vector<std::string> names = {of};
  if (kind == Kind::kJvp) {
    names.push_back(of);
  } else if (kind == Kind::kMixed) {
    names.push_back(absl::StrJoin(wrt, ","));
  } else if (kind == Kind::kHessian) {
    for (const absl::string_view row : wrt) {
      for (const absl::string_view column : wrt) names.push_back(absl::StrCat(row, ",", column));
    }
  } else {
    for (const absl::string_view name : wrt) names.emplace_back(name);
  }
  return names;
}

// See DefineGradient.
class GradientBody {
 public:
  GradientBody(GraphFunction function, const GradientCall& call)
      : function_(std::move(function)),
        kind_(call.kind),
        mode_(call.mode),
        // The function was made for `wrt` and then the tangents.
        wrt_(function_.wrt().begin(), function_.wrt().end() - std::ssize(call.tangents)),
        along_(function_.wrt().end() - std::ssize(call.tangents), function_.wrt().end()) {}

  absl::StatusOr<Vars> operator()(Level& level, VarSpan arguments) const {
    GW_ASSIGN_OR_RETURN(Jet jet, kind_ == Kind::kPerExample ? EachExample(level, arguments)
                                                            : Differentiate(level, arguments));
    jet.terms.insert(jet.terms.begin(), std::move(jet.value));
    return std::move(jet.terms);
  }

 private:
  size_t source_count() const { return function_.sources().size(); }

  absl::StatusOr<Jet> Differentiate(Level& level, VarSpan arguments) const {
    GW_ASSIGN_OR_RETURN(const Vars variables,
                        function_.Variables(level, arguments.first(source_count())));
    const VarSpan tangents = arguments.subspan(source_count(), along_.size());
    GW_RETURN_IF_ERROR(CheckTangents(variables, tangents));
    const Var given = arguments.size() > source_count() + along_.size() ? arguments.back() : Var();
    const auto cotangent = [&](Level& below, const TensorType& type) -> absl::StatusOr<Var> {
      // An example's row of the cotangent has an axis of size 1 that its value may lack.
      const bool is_row = given && kind_ == Kind::kPerExample &&
                          given.type() == TensorType{type.dtype, Joined({1}, type.shape)};
      return is_row ? below.Reshaped(given, type.shape)
                    : CheckedCotangent(below, given, function_.of(), type);
    };
    JetFunction f = [this](Level& top, VarSpan values) -> absl::StatusOr<Jet> {
      GW_ASSIGN_OR_RETURN(const Vars results, function_.Run(top, values));
      return Jet{results[0], results};
    };
    switch (kind_) {
      case Kind::kVjp:
      case Kind::kPerExample:
        f = VjpOf(f, wrt_, cotangent);
        break;
      case Kind::kHvp:
        f = VjpOf(f, wrt_, cotangent);
        [[fallthrough]];
      case Kind::kJvp:
        f = JvpOf(f, along_, {tangents.begin(), tangents.end()});
        break;
      case Kind::kJacobian:
        f = JacobianOf(f, wrt_, mode_);
        break;
      case Kind::kHessian:
        f = JacobianOf(JacobianOf(f, wrt_, mode_), wrt_, JacobianMode::kForward);
        break;
      case Kind::kMixed:
        // After the first order, a derivative is at least as large as its variable.
        for (size_t i = 0; i < wrt_.size(); ++i) {
          f = JacobianOf(
              f, {wrt_[i]},
              i == 0 || mode_ == JacobianMode::kReverse ? mode_ : JacobianMode::kForward);
        }
    }
    return f(level, variables);
  }

  absl::Status CheckTangents(VarSpan variables, VarSpan tangents) const {
    const auto count = [&](size_t i) {
      const TensorType& type = tangents[i].type();
      return type.rank() > variables[along_[i]].type().rank() ? type.shape[0] : -1;
    };
    for (size_t i = 0; i < tangents.size(); ++i) {
      const std::string& name = function_.NameOf(along_[i]);
      const TensorType& type = variables[along_[i]].type();
      if (!IsOneOrMany(tangents[i].type(), type)) {
        return InvalidArgument("the tangent of '", name, "' must be ", ToString(type),
                               ", or many of those along a first axis, not ",
                               ToString(tangents[i].type()));
      }
      if (count(i) != count(0)) {
        return InvalidArgument("'", function_.NameOf(along_[0]), "' and '", name,
                               "' have different numbers of tangents");
      }
    }
    return absl::OkStatus();
  }

  // The positions of the arguments that have a row for each example.
  absl::StatusOr<Positions> SplitArguments(VarSpan arguments) const {
    Positions split;
    for (int32_t i = 0; i < std::ssize(arguments); ++i) {
      const bool is_source = i < std::ssize(function_.sources());
      const TensorSpec* input =
          is_source ? function_.graph().FindInput(function_.NameOf(i)) : nullptr;
      if (input != nullptr && input->is_sparse) {
        return absl::UnimplementedError(
            absl::StrCat("sparse input '", input->name, "' cannot be split into examples"));
      }
      const TensorType& type = arguments[i].type();
      if (is_source && (input == nullptr || type.rank() == 0 || HasFixedFirstAxis(*input)))
        continue;
      split.push_back(i);
      if (type.rank() == 0 || type.shape[0] != arguments[split[0]].type().shape[0]) {
        return InvalidArgument(is_source ? "'" + input->name + "'" : "the cotangent", " is ",
                               ToString(type), ", which does not have one row for each example");
      }
    }
    if (!split.empty() && split[0] < std::ssize(function_.sources())) return split;
    return InvalidArgument("per-example gradients need an input whose first axis is open");
  }

  absl::StatusOr<Jet> EachExample(Level& level, VarSpan arguments) const {
    GW_ASSIGN_OR_RETURN(const Positions split, SplitArguments(arguments));
    const auto one = [&](Level& inner, VarSpan example) -> absl::StatusOr<Jet> {
      GW_ASSIGN_OR_RETURN(Jet jet, Differentiate(inner, example));
      // An axis for the one example gives way to the axis for all of them.
      const auto without_row_axis = [&](const Var& value) -> absl::StatusOr<Var> {
        const TensorType& type = value.type();
        return type.rank() > 0 && type.shape[0] == 1 ? inner.Reshaped(value, RowType(type).shape)
                                                     : value;
      };
      GW_ASSIGN_OR_RETURN(jet.value, without_row_axis(jet.value));
      for (size_t i = 0; i < wrt_.size(); ++i) {
        if (wrt_[i] < std::ssize(function_.sources()) &&
            !std::ranges::binary_search(split, wrt_[i]))
          continue;
        GW_ASSIGN_OR_RETURN(jet.terms[i], without_row_axis(jet.terms[i]));
      }
      return jet;
    };
    return PerExample(one, split)(level, arguments);
  }

  GraphFunction function_;
  Kind kind_;
  JacobianMode mode_;
  Positions wrt_;
  Positions along_;  // The variables that have tangents.
};

}  // namespace

absl::Status CheckDistinct(absl::Span<const absl::string_view> names, absl::string_view field) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const absl::string_view name : names) {
    if (!seen.insert(name).second) return InvalidArgument("`", field, "` names '", name, "' twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<Var> CheckedCotangent(Level& level, const Var& given, absl::string_view of,
                                     const TensorType& type) {
  if (!given) return level.Fill(type, 1);
  if (IsOneOrMany(given.type(), type)) return given;
  return InvalidArgument("the cotangent must be ", ToString(type), " as '", of,
                         "' is, or many of those along a first axis, not ", ToString(given.type()));
}

absl::StatusOr<CallDefinition> DefineGradient(std::shared_ptr<const Graph> graph,
                                              const GradientCall& call) {
  constexpr size_t kMaxHessianTensors = 256;  // It has a block for each pair.
  Names tangents;
  for (const NamedTensor& tangent : call.tangents) tangents.emplace_back(tangent.name);
  GW_RETURN_IF_ERROR(CheckFields(call, tangents));
  const Names wrt = call.kind == Kind::kHvp && call.wrt.empty()
                        ? tangents
                        : Names(call.wrt.begin(), call.wrt.end());
  if (call.kind == Kind::kHessian && wrt.size() > kMaxHessianTensors) {
    return InvalidArgument("a Hessian of ", wrt.size(), " tensors is past the limit of ",
                           kMaxHessianTensors);
  }
  Names all = wrt;
  all.insert(all.end(), tangents.begin(), tangents.end());
  GW_ASSIGN_OR_RETURN(GraphFunction function,
                      GraphFunction::Create(std::move(graph), call.of, all));
  CallDefinition definition{.sources = function.sources(),
                            .results = ResultNames(call.kind, function.of(), wrt)};
  definition.body = GradientBody(std::move(function), call);
  return definition;
}

}  // namespace gradwire
