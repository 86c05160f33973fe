#include "engine/onnx/export/graph_writer.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace gradwire {

std::string GraphWriter::Add(std::string op, Strings inputs, Attributes attributes) {
  return AddMany(std::move(op), std::move(inputs), std::move(attributes), 1)[0];
}

Strings GraphWriter::AddMany(std::string op, Strings inputs, Attributes attributes, int outputs) {
  Strings names(outputs);
  for (std::string& name : names) name = names_.Fresh(absl::StrCat(op, "_", nodes_.size()));
  nodes_.push_back({std::move(op), std::move(inputs), names, std::move(attributes)});
  return names;
}

std::string GraphWriter::Constant(Tensor tensor) {
  constexpr int64_t kMaxSharedBytes = 256;
  std::string own;
  std::string& name = tensor.type().bytes() > kMaxSharedBytes
                          ? own
                          : small_constants_[absl::StrCat(ToString(tensor.type()), tensor.bytes())];
  if (name.empty()) {
    // PyTorch's exporter names constants so, and an import knows not to train them.
    name = names_.Fresh(absl::StrCat("val_", constants_.size()));
    constants_.push_back({name, std::move(tensor)});
  }
  return name;
}

std::string GraphWriter::Reshape(const std::string& x, DimSpan shape) {
  const bool is_empty = Product(shape) == 0;
  return Add("Reshape", {x, Ints(shape)},
             is_empty ? Attributes{{"allowzero", int64_t{1}}} : Attributes());
}

std::string GraphWriter::Cast(const std::string& x, DType dtype) {
  return Add("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

std::string GraphWriter::Transpose(const std::string& x, Dims permutation) {
  return Add("Transpose", {x}, {{"perm", std::move(permutation)}});
}

std::string GraphWriter::ChannelsFirst(const std::string& x, int64_t rank) {
  if (CameChannelsFirst(x)) return channels_first_[x];
  Dims axes(rank);
  std::ranges::iota(axes, 0);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return Transpose(x, std::move(axes));
}

std::string GraphWriter::ChannelsLast(const std::string& image, int64_t rank) {
  Dims axes(rank);
  std::ranges::iota(axes, 0);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  std::string x = Transpose(image, std::move(axes));
  channels_first_[x] = image;
  return x;
}

void GraphWriter::KeepOnly(const Strings& results) {
  absl::flat_hash_set<std::string> needed(results.begin(), results.end());
  const auto is_unused = [&](const WrittenNode& node) {
    return std::ranges::none_of(node.outputs,
                                [&](const std::string& name) { return needed.contains(name); });
  };
  for (const WrittenNode& node : std::views::reverse(nodes_)) {
    if (!is_unused(node)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(nodes_, is_unused);
}

std::string GraphWriter::Range(int64_t start, int64_t count, int64_t step) {
  const auto scalar = [&](int64_t value) { return Constant(Tensor::Of<int64_t>({}, {value})); };
  return Add("Range", {scalar(start), scalar(start + count * step), scalar(step)});
}

}  // namespace gradwire
