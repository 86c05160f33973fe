#include "engine/runtime/binding.h"

namespace gradwire {
namespace {

// The size that each symbol has taken, and the input that gave it.
using Symbols = absl::flat_hash_map<absl::string_view, std::pair<int64_t, absl::string_view>>;

absl::Status CheckInput(const TensorSpec& spec, const TensorType& type, Symbols& symbols) {
  const auto fits = [](const DimSpec& dim, int64_t size) {
    return dim.size == DimSpec::kAny || dim.size == size;
  };
  if (spec.is_sparse) {
    if (type.dtype == spec.dtype && type.rank() == 1) return absl::OkStatus();
    return InvalidArgument("input '", spec.name, "' must be a sparse ", ToString(spec), ", not ",
                           ToString(type));
  }
  if (type.dtype != spec.dtype ||
      (spec.shape && !std::ranges::equal(*spec.shape, type.shape, fits))) {
    return InvalidArgument("input '", spec.name, "' must be ", ToString(spec), ", not ",
                           ToString(type));
  }
  for (int axis = 0; spec.shape && axis < type.rank(); ++axis) {
    const std::string& symbol = (*spec.shape)[axis].symbol;
    if (symbol.empty()) continue;
    const auto [size, giver] =
        symbols.try_emplace(symbol, type.shape[axis], spec.name).first->second;
    if (size == type.shape[axis]) continue;
    return InvalidArgument("input '", spec.name, "' is ", ToString(spec), " and came with ", symbol,
                           " = ", type.shape[axis], ", but input '", giver, "' has ", symbol, " = ",
                           size);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Binding>> Bind(const Graph& graph, absl::Span<const NamedTensor> inputs,
                                          absl::Span<const TensorId> sources,
                                          absl::string_view other_name) {
  absl::flat_hash_map<absl::string_view, int32_t> positions;
  Symbols symbols;
  for (const auto& [name, tensor] : inputs) {
    if (!positions.try_emplace(name, static_cast<int32_t>(positions.size())).second) {
      return InvalidArgument("input '", name, "' is given twice");
    }
    if (const TensorSpec* spec = graph.FindInput(name)) {
      GW_RETURN_IF_ERROR(CheckInput(*spec, tensor.type(), symbols));
    } else if (name.empty() || name != other_name) {
      return absl::NotFoundError(
          absl::StrCat("there is no input '", name, "' (inputs: ", ListNames(graph.inputs()), ")"));
    }
  }
  std::vector<Binding> bindings;
  for (const TensorId source : sources) {
    const Graph::TensorInfo& info = graph.tensor(source);
    if (info.kind == Graph::TensorInfo::Kind::kWeight) {
      bindings.push_back({true, info.index});
    } else if (const auto found = positions.find(info.name); found != positions.end()) {
      bindings.push_back({false, found->second});
    } else {
      return InvalidArgument("input '", info.name, "' (", ToString(graph.inputs()[info.index]),
                             ") is missing");
    }
  }
  return bindings;
}

absl::StatusOr<std::vector<TensorId>> ResolveOutputs(const Graph& graph,
                                                     absl::Span<const absl::string_view> names) {
  if (names.empty()) return graph.OutputIds();
  std::vector<TensorId> ids;
  for (const absl::string_view name : names) {
    GW_ASSIGN_OR_RETURN(ids.emplace_back(), graph.Resolve(name));
  }
  return ids;
}

}  // namespace gradwire
