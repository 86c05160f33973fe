#include "engine/train/ties.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <tuple>

#include "engine/tensor/status.h"

namespace gradwire {
namespace {

bool IsTranspose(const Tensor& a, const Tensor& b) {
  if (a.rank() != 2 || b.type() != TensorType{a.dtype(), {a.shape()[1], a.shape()[0]}})
    return false;
  constexpr int64_t kBand = 16;  // Rows of `a` at a time, so that `b` is read in whole cache lines.
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  const int64_t size = SizeOf(a.dtype());
  for (int64_t first = 0; first < rows; first += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + kBand, rows); ++row) {
        if (std::memcmp(a.data() + (row * columns + column) * size,
                        b.data() + (column * rows + row) * size, size) != 0) {
          return false;
        }
      }
    }
  }
  return true;
}

// Whether `b` is the transpose of `a`, or nothing if it is neither that nor `a`.
std::optional<bool> Transposes(const Tensor& a, const Tensor& b) {
  if (a.type() == b.type() && a.bytes() == b.bytes()) return false;
  return IsTranspose(a, b) ? std::optional(true) : std::nullopt;
}

bool IsOneNumber(const Tensor& tensor) {
  const size_t size = SizeOf(tensor.dtype());
  const absl::string_view bytes = tensor.bytes();
  return bytes.empty() || bytes.substr(size) == bytes.substr(0, bytes.size() - size);
}

}  // namespace

absl::StatusOr<std::vector<TiedWeights>> ResolveTies(const Model& model,
                                                     absl::Span<const Tie> ties) {
  std::vector<TiedWeights> resolved;
  std::vector<int> mentions(model.weights.size());
  for (const Tie& tie : ties) {
    GW_ASSIGN_OR_RETURN(const int leader, model.graph->WeightIndex(tie.leader));
    GW_ASSIGN_OR_RETURN(const int follower, model.graph->WeightIndex(tie.follower));
    ++mentions[leader];
    ++mentions[follower];
    resolved.push_back({leader, follower});
  }
  for (size_t i = 0; i < ties.size(); ++i) {
    auto& [leader, follower, transposed] = resolved[i];
    if (mentions[follower] > 1) {
      return InvalidArgument("'", ties[i].follower,
                             "' follows a weight, so it can be in no other tie");
    }
    const std::optional<bool> match = Transposes(model.weights[leader], model.weights[follower]);
    if (!match) {
      return InvalidArgument("'", ties[i].follower, "' cannot be tied to '", ties[i].leader,
                             "': it equals neither that nor its transpose");
    }
    transposed = *match;
  }
  return resolved;
}

std::vector<Tie> PossibleTies(const Model& model) {
  // What a transpose keeps: the size and two corners.
  using Mark = std::tuple<int64_t, absl::string_view, absl::string_view>;
  constexpr size_t kMaxAlike = 8;  // Bounds the comparisons for each weight.
  std::map<Mark, std::vector<size_t>> leaders;
  const std::vector<WeightSpec>& specs = model.graph->weights();
  std::vector<Tie> ties;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Tensor& weight = model.weights[i];
    if (!specs[i].trainable || weight.rank() != 2 || IsOneNumber(weight)) continue;
    const absl::string_view bytes = weight.bytes();
    const size_t size = SizeOf(weight.dtype());
    std::vector<size_t>& alike =
        leaders[{weight.size(), bytes.substr(0, size), bytes.substr(bytes.size() - size)}];
    const auto leader = std::ranges::find_if(
        alike, [&](size_t other) { return Transposes(model.weights[other], weight).has_value(); });
    if (leader != alike.end()) {
      ties.push_back({specs[*leader].name, specs[i].name});
    } else if (alike.size() < kMaxAlike) {
      alike.push_back(i);
    }
  }
  return ties;
}

}  // namespace gradwire
