#include "engine/train/row_trial.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/runtime/runtime.h"

namespace gradwire {
namespace {

// A weight that starts at zero, as a residual branch's often does, would hide what lies behind it.
absl::StatusOr<Model> WithoutZeroWeights(Model model) {
  std::mt19937 random;
  std::uniform_real_distribution<double> noise(0.1, 0.5);
  for (Tensor& weight : model.weights) {
    const auto is_set = [](char byte) { return byte != 0; };
    if (!IsFloat(weight.dtype()) || std::ranges::any_of(weight.bytes(), is_set)) continue;
    GW_ASSIGN_OR_RETURN(weight, Tensor::Allocate(weight.type()));
    for (int64_t i = 0; i < weight.size(); ++i) weight.SetDoubleAt(i, noise(random));
  }
  return model;
}

bool AreClose(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) return false;
  const double tolerance = IsHalf(a.dtype()) ? 1e-2 : a.dtype() == DType::kFloat32 ? 1e-5 : 1e-12;
  double largest = 0;
  for (int64_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a.DoubleAt(i)));
  for (int64_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a.DoubleAt(i) - b.DoubleAt(i)) <= tolerance * largest)) return false;
  }
  return true;
}

absl::StatusOr<bool> TryShares(Engine& engine, const Model& trained, const std::string& tensor,
                               Batches& batches, int count, const std::stop_token& stop) {
  GW_ASSIGN_OR_RETURN(const Model model, WithoutZeroWeights(trained));
  const auto evaluate = [&](absl::Span<const NamedTensor> data) {
    DataChunk inputs(std::from_range, data);
    std::erase_if(inputs, [&](const auto& each) { return !model.graph->FindInput(each.name); });
    return engine.Evaluate(model, {inputs, {tensor}}, {stop});
  };
  GW_ASSIGN_OR_RETURN(const std::vector<BatchShare> shares, batches.LoadShares(0, count));
  GW_ASSIGN_OR_RETURN(const auto batch, batches.Load(0));
  GW_ASSIGN_OR_RETURN(const DataChunk whole, evaluate(batch));
  const Tensor& all = whole[0].tensor;
  int64_t first = 0;
  for (const BatchShare& share : shares) {
    if (share.rows == 0) continue;
    const absl::StatusOr<DataChunk> part = evaluate(share.data);
    if (!part.ok() && !absl::IsInvalidArgument(part.status())) return part.status();
    if (!part.ok() || all.rank() == 0 || all.shape()[0] < first + share.rows ||
        !AreClose(all.Rows(first, share.rows), part->front().tensor)) {
      return false;
    }
    first += share.rows;
  }
  return first == all.shape()[0];
}

}  // namespace

bool RowsStandApart(Engine& engine, const Model& model, const std::string& tensor, Batches& batches,
                    int shares, const std::stop_token& stop) {
  const auto batch = batches.Load(0);
  if (!batch.ok()) return false;
  CacheKey key("rows apart", model.graph->id(), tensor, shares);
  for (const NamedTensor& each : *batch) key.Add(each.tensor.type());
  PlanCache& cache = engine.runtime().cache();
  if (const auto known = cache.Find<bool>(key)) return *known;
  // Training alone will meet any fault again, and report it.
  const absl::StatusOr<bool> are_apart = TryShares(engine, model, tensor, batches, shares, stop);
  if (are_apart.ok()) cache.Insert(key, model.graph->id(), std::make_shared<bool>(*are_apart), 1);
  return are_apart.value_or(false);
}

}  // namespace gradwire
