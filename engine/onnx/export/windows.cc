// Convolution and pooling in ONNX's operators, which take images as [N, C, spatial...].

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/onnx/export/graph_writer.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

Dims Axes(int64_t first, int64_t count) {
  Dims axes(count);
  std::ranges::iota(axes, first);
  return axes;
}

// The image that the windows move over.
const Dims& ShapeOfX(const Writing& w) {
  return (w.instruction.op == Op::kConvInputAdjoint ? w.instruction : w.operand(0)).type.shape;
}

// The image with a pixel for each place of the window.
const Dims& ShapeOfY(const Writing& w) {
  const Op op = w.instruction.op;
  if (op == Op::kConvInputAdjoint) return w.operand(0).type.shape;
  const bool is_second = op == Op::kConvWeightAdjoint || op == Op::kMaxPoolSpread;
  return (is_second ? w.operand(1) : w.instruction).type.shape;
}

// Most operators work without padding, on exactly the span that the windows cover.
class WindowWriter {
 public:
  explicit WindowWriter(const Writing& w)
      : w_(w),
        graph_(w.graph),
        window_(Window::Of(w.instruction)),
        rank_(window_.rank()),
        batch_(Product(DimSpan(ShapeOfX(w)).first(ShapeOfX(w).size() - rank_ - 1))),
        channels_(ShapeOfX(w).back()),
        lengths_(ShapeOfX(w).end() - rank_ - 1, ShapeOfX(w).end() - 1),
        places_(ShapeOfY(w).end() - rank_ - 1, ShapeOfY(w).end() - 1) {
    for (int i = 0; i < rank_; ++i) {
      const WindowAxis& axis = window_.axes[i];
      sizes_.push_back(axis.size);
      strides_.push_back(axis.stride);
      dilations_.push_back(axis.dilation);
      span_.push_back((places_[i] - 1) * axis.stride + axis.extent());
    }
  }

  std::string Write() {
    switch (w_.instruction.op) {
      case Op::kConv:
        return Result(Slide("Conv", 0, {w_.operands[1]}, Grouped(Sliding())));
      case Op::kConvInputAdjoint:
        return Unpadded(
            graph_.Add("ConvTranspose", {Image(0), w_.operands[1]}, Grouped(Sliding())));
      case Op::kConvWeightAdjoint:
        return WeightAdjoint();
      case Op::kMaxPool:
        return Result(Slide("MaxPool", -HUGE_VAL, {}, Sliding()));
      case Op::kMaxPoolPick:
        return Result(graph_.Add("Gather", {Flat(Padded(1, 0)), Winners()}));
      default:
        return Spread();
    }
  }

 private:
  Attributes Sliding() const {
    return {{"kernel_shape", sizes_}, {"strides", strides_}, {"dilations", dilations_}};
  }
  Attributes Grouped(Attributes attributes) const {
    attributes["group"] = window_.groups;
    return attributes;
  }
  std::string Scalar(double value) { return graph_.Scalar(w_.instruction.type.dtype, value); }
  std::string Flat(const std::string& x) { return graph_.Reshape(x, {-1}); }
  std::string Swapped(const std::string& x) {
    return graph_.Transpose(x, Joined({1, 0}, Axes(2, rank_)));
  }

  std::string Image(int operand) {
    const Dims shape = Joined({batch_}, DimSpan(w_.operand(operand).type.shape).last(rank_ + 1));
    const std::string& x = w_.operands[operand];
    return graph_.ChannelsFirst(
        shape == w_.operand(operand).type.shape ? x : graph_.Reshape(x, shape), rank_ + 2);
  }
  std::string Result(const std::string& image) {
    const Dims& shape = w_.instruction.type.shape;
    const std::string last = graph_.ChannelsLast(image, rank_ + 2);
    return std::ssize(shape) == rank_ + 2 ? last : graph_.Reshape(last, shape);
  }

  // Pads and crops, with `sign` times the window's padding in front.
  std::string Resized(std::string x, const Dims& from, const Dims& to, int sign, double fill) {
    Dims pads_before = {0, 0};
    Dims pads_after = {0, 0};
    Dims starts;
    Dims ends;
    bool crops = false;
    for (int i = 0; i < rank_; ++i) {
      const int64_t before = sign * window_.axes[i].pad_before;
      const int64_t after = to[i] - from[i] - before;
      pads_before.push_back(std::max<int64_t>(before, 0));
      pads_after.push_back(std::max<int64_t>(after, 0));
      starts.push_back(std::max<int64_t>(-before, 0));
      ends.push_back(starts.back() + to[i]);
      crops = crops || before < 0 || after < 0;
    }
    const Dims pads = Joined(pads_before, pads_after);
    if (std::ranges::max(pads) > 0) x = graph_.Add("Pad", {x, graph_.Ints(pads), Scalar(fill)});
    if (!crops) return x;
    return graph_.Add("Slice",
                      {x, graph_.Ints(starts), graph_.Ints(ends), graph_.Ints(Axes(2, rank_))});
  }
  std::string Padded(int operand, double fill) {
    return Resized(Image(operand), lengths_, span_, 1, fill);
  }
  std::string Unpadded(const std::string& x) { return Result(Resized(x, span_, lengths_, -1, 0)); }

  // With the operator's own padding, if every runtime takes that: it saves them a copy.
  std::string Slide(const char* op, double fill, Strings inputs, Attributes attributes) {
    Dims before;
    Dims after;
    for (const WindowAxis& axis : window_.axes) {
      const auto fits = [&](int64_t pad) { return pad >= 0 && pad < axis.size; };
      if (!fits(axis.pad_before) || !fits(axis.pad_after) || axis.dilation != 1) break;
      before.push_back(axis.pad_before);
      after.push_back(axis.pad_after);
    }
    const bool pads_itself = std::ssize(before) == rank_;
    if (pads_itself) attributes["pads"] = Joined(before, after);
    inputs.insert(inputs.begin(), pads_itself ? Image(0) : Padded(0, fill));
    return graph_.Add(op, std::move(inputs), std::move(attributes));
  }

  // The flat positions of the maxima in the padded image.
  std::string Winners() {
    return graph_.AddMany("MaxPool", {Padded(0, -HUGE_VAL)}, Sliding(), 2).back();
  }

  std::string Spread() {
    const Dims shape = Joined({batch_, channels_}, span_);
    const Strings inputs = {graph_.Expand(Scalar(0), {Product(shape)}), Flat(Winners()),
                            Flat(Image(1))};
    const Attributes adding = {{"reduction", std::string("add")}};
    return Unpadded(graph_.Reshape(graph_.Add("ScatterElements", inputs, adding), shape));
  }

  // y slides over x, with the batch for channels, and with strides and dilations exchanged.
  std::string WeightAdjoint() {
    const int64_t groups = window_.groups;
    const int64_t each = channels_ / groups;
    const std::string split = graph_.Reshape(Padded(0, 0), {batch_, groups, each, Product(span_)});
    const std::string x = graph_.Reshape(graph_.Transpose(split, {2, 1, 0, 3}),
                                         Joined({each, groups * batch_}, span_));
    const Attributes sliding = {
        {"kernel_shape", places_}, {"strides", dilations_}, {"dilations", strides_}};
    return Swapped(graph_.Add("Conv", {x, Swapped(Image(1))}, Grouped(sliding)));
  }

  const Writing& w_;
  GraphWriter& graph_;
  Window window_;
  int rank_;
  int64_t batch_;
  int64_t channels_;
  Dims lengths_;
  Dims places_;
  Dims span_;
  Dims sizes_;
  Dims strides_;
  Dims dilations_;
};

}  // namespace

std::string WriteWindow(const Writing& writing) { return WindowWriter(writing).Write(); }

std::string WriteElementwise(const Writing& w, const char* op) {
  const int64_t rank = w.instruction.type.rank();
  const auto is_image = [&](int i) {
    return w.graph.CameChannelsFirst(w.operands[i]) && w.operand(i).type.rank() == rank;
  };
  const auto is_per_channel = [&](int i) { return w.operand(i).type.rank() <= 1; };
  const auto all = std::views::iota(0, static_cast<int>(w.operands.size()));
  if (std::ranges::none_of(all, is_image) ||
      !std::ranges::all_of(all, [&](int i) { return is_image(i) || is_per_channel(i); })) {
    return w.graph.Add(op, w.operands);
  }
  Strings operands = w.operands;
  for (const int i : all) {
    if (is_image(i)) {
      operands[i] = w.graph.ChannelsFirst(operands[i], rank);
    } else if (const int64_t channels = w.operand(i).type.size(); channels > 1) {
      operands[i] = w.graph.Reshape(operands[i], Joined({1, channels}, Dims(rank - 2, 1)));
    }
  }
  return w.graph.ChannelsLast(w.graph.Add(op, std::move(operands)), rank);
}

}  // namespace gradwire
