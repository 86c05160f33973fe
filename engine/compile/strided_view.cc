#include "engine/compile/strided_view.h"

#include <algorithm>

namespace gradwire {

StridedView StridedView::Behind(Value x) {
  constexpr int kMaxDepth = 12;  // Bounds the recursion. Exporters stop at half of this.
  return Behind(x, kMaxDepth);
}

StridedView StridedView::Behind(Value x, int depth) {
  const Op op = x.op();
  const bool moves =
      op == Op::kReshape || op == Op::kTranspose || op == Op::kSlice || op == Op::kBroadcast;
  if (!moves || depth == 0) return StridedView(x);
  return Behind(x.operand(0), depth - 1).After(x).value_or(StridedView(x));
}

std::optional<StridedView> StridedView::After(Value x) const {
  const Dims& shape = x.operand(0).shape();
  if (x.op() == Op::kReshape) return *this;
  if (x.op() == Op::kBroadcast) return BroadcastTo(shape, x.shape());
  std::optional<Axes> axes = Split(shape);
  if (!axes) return std::nullopt;
  const Dims& attributes = x.instruction().attributes;
  if (x.op() == Op::kTranspose) {
    Axes moved;
    for (const int64_t axis : attributes) moved.push_back((*axes)[axis]);
    return Joined(moved);
  }
  Runs& sliced = (*axes)[attributes[0]];
  if (sliced.size() != 1) return std::nullopt;
  const int64_t stride = sliced[0].stride;
  sliced[0] = {x.shape()[attributes[0]], stride * attributes[2]};
  StridedView view = Joined(*axes);
  view.offset_ += attributes[1] * stride;
  return view;
}

std::optional<StridedView> StridedView::BroadcastTo(DimSpan shape, DimSpan target) const {
  std::optional<Axes> axes = Split(shape);
  if (!axes) return std::nullopt;
  axes->insert(axes->begin(), target.size() - shape.size(), Runs());
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if ((*axes)[axis].empty()) (*axes)[axis] = {{target[axis], 0}};
  }
  return Joined(*axes);
}

std::optional<StridedMatrices> StridedView::AsMatrices(DimSpan shape) const {
  const size_t rank = shape.size();
  const std::optional<Axes> axes =
      Split({Product(shape.first(rank - 2)), shape[rank - 2], shape[rank - 1]});
  if (!axes || (*axes)[1].size() > 1 || (*axes)[2].size() > 1) return std::nullopt;
  const auto stride = [](const Runs& axis) { return axis.empty() ? 1 : axis[0].stride; };
  StridedMatrices matrices{offset_, stride((*axes)[1]), stride((*axes)[2])};
  for (const Run run : (*axes)[0]) {
    matrices.stack_shape.push_back(run.size);
    matrices.stack_strides.push_back(run.stride);
  }
  return matrices;
}

// The runs of each axis. One that spans several axes is cut between them.
std::optional<StridedView::Axes> StridedView::Split(DimSpan shape) const {
  Axes axes(shape.size());
  Runs rest = runs_;
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (int64_t wanted = shape[axis]; wanted > 1;) {
      Run& last = rest.back();
      const int64_t taken = std::min(wanted, last.size);
      if (wanted % taken != 0 || last.size % taken != 0) return std::nullopt;
      axes[axis].insert(axes[axis].begin(), {taken, last.stride});
      wanted /= taken;
      last = {last.size / taken, last.stride * taken};
      if (last.size == 1) rest.pop_back();
    }
  }
  return axes;
}

// Merges each run that goes on evenly into the next.
StridedView StridedView::Joined(const Axes& axes) const {
  StridedView view = *this;
  view.runs_.clear();
  for (const Runs& axis : axes) {
    for (Run run : axis) {
      if (run.size == 1) continue;
      if (!view.runs_.empty() && view.runs_.back().stride == run.size * run.stride) {
        run.size *= view.runs_.back().size;
        view.runs_.pop_back();
      }
      view.runs_.push_back(run);
    }
  }
  return view;
}

}  // namespace gradwire
