#include "engine/cpu/window_geometry.h"

#include <algorithm>
#include <numeric>

namespace gradwire::cpu {
namespace {

// Spatial axes that an image lacks come first, with size 1.
std::array<int64_t, kPixelAxes> PixelSizes(DimSpan image, int spatial_axes) {
  std::array<int64_t, kPixelAxes> sizes;
  sizes.fill(1);
  const size_t batch_axes = image.size() - 1 - spatial_axes;
  sizes[0] = Product(image.first(batch_axes));
  for (int i = 1; i <= spatial_axes; ++i) sizes[kPixelAxes - i] = image[image.size() - 1 - i];
  return sizes;
}

// How many of 0, step, 2 * step, ... are below `bound`, and at most `limit`.
int64_t CountBelow(int64_t bound, int64_t step, int64_t limit) {
  if (bound <= 0) return 0;
  return std::min(step == 1 ? bound : CeilDiv(bound, step), limit);
}

}  // namespace

int64_t Lattice::size() const {
  int64_t size = 1;
  for (int axis = 0; axis < rank; ++axis) size *= axes[axis].count;
  return size;
}

Lattice Lattice::Scaled(int64_t first, int64_t second) const {
  Lattice scaled = *this;
  scaled.origin = {origin.first * first, origin.second * second};
  for (Axis& axis : scaled.axes) axis.step = {axis.step.first * first, axis.step.second * second};
  return scaled;
}

void Lattice::Append(Axis axis) {
  if (axis.count == 1) return;
  if (rank > 0 && axes[rank - 1].step.first == axis.count * axis.step.first &&
      axes[rank - 1].step.second == axis.count * axis.step.second) {
    axis.count *= axes[--rank].count;
  }
  axes[rank++] = axis;
}

void Lattice::SetRuns(Offsets* table, TableProduct& product) const {
  Lattice starts = *this;
  Axis run;
  if (rank > 0) {
    int longest = --starts.rank;
    for (int axis = longest - 1; axis >= 0; --axis) {
      if (axes[axis].count > axes[longest].count) longest = axis;
    }
    run = axes[longest];
    for (int axis = longest; axis < starts.rank; ++axis) starts.axes[axis] = axes[axis + 1];
  }
  product.runs = starts.List(table);
  product.run_length = run.count;
  product.step = run.step;
}

// From the innermost axis out, each repeats what is there so far.
OffsetTable Lattice::List(Offsets* table) const {
  table[0] = origin;
  size_t size = 1;
  for (int axis = rank; axis-- > 0;) {
    const auto [count, step] = axes[axis];
    Offsets shift;
    for (Offsets* to = table + size; to != table + size * count;) {
      shift = {shift.first + step.first, shift.second + step.second};
      for (size_t i = 0; i < size; ++i) {
        *to++ = {table[i].first + shift.first, table[i].second + shift.second};
      }
    }
    size *= count;
  }
  return {table, size};
}

WindowGeometry::WindowGeometry(const Window& window, DimSpan x, DimSpan y, bool adjoint)
    : source_(PixelSizes(adjoint ? y : x, window.rank())),
      target_(PixelSizes(adjoint ? x : y, window.rank())),
      source_strides_(StridesOf(source_)),
      target_strides_(StridesOf(target_)) {
  std::array<WindowAxis, kPixelAxes> axes;
  for (int i = 0; i < window.rank(); ++i) axes[kPixelAxes - window.rank() + i] = window.axes[i];
  Sizes sizes;
  std::ranges::transform(axes, sizes.begin(), &WindowAxis::size);
  window_strides_ = StridesOf(sizes);
  for (int axis = 0; axis < kPixelAxes; ++axis) {
    const WindowAxis& along = axes[axis];
    if (adjoint) {
      AddAdjointStretches(axis, along);
    } else {
      AddStretches(axis, {{-along.pad_before, 0},
                          {target_[axis], {along.stride, 1}},
                          0,
                          {along.size, {along.dilation, 1}}});
    }
    int64_t covered = 0;
    int64_t most_taps = 1;
    for (const Stretch& stretch : stretches_[axis]) {
      covered += stretch.places.count;
      most_taps = std::max(most_taps, stretch.taps.count);
    }
    covers_target_ = covers_target_ && covered == target_[axis];
    max_taps_ *= most_taps;
  }
}

// Cuts `unclipped` wherever a tap enters or leaves the source.
void WindowGeometry::AddStretches(int axis, const Stretch& unclipped) {
  const Lattice::Axis places = unclipped.places;
  const Lattice::Axis taps = unclipped.taps;
  for (int64_t place = 0; place < places.count;) {
    const int64_t start = unclipped.place.first + place * places.step.first;
    int64_t count = places.count - place;
    // The taps below `bound`. The stretch ends where the last of them reaches it.
    const auto taps_below = [&](int64_t bound) {
      const int64_t below = CountBelow(bound - start, taps.step.first, taps.count);
      const int64_t last = start + (below - 1) * taps.step.first;
      if (below > 0) count = CountBelow(bound - last, places.step.first, count);
      return below;
    };
    const int64_t first = taps_below(0);
    const int64_t end = taps_below(source_[axis]);
    if (first < end) {
      stretches_[axis].push_back(
          {{start + first * taps.step.first, unclipped.place.second + place * places.step.second},
           {count, places.step},
           unclipped.tap + first * taps.step.second,
           {end - first, taps.step}});
    }
    place += count;
  }
}

// The places of one remainder modulo the stride are reached by every `period`th tap. With those
// taps in reverse, they see a window of stride 1.
void WindowGeometry::AddAdjointStretches(int axis, const WindowAxis& window) {
  const int64_t stride = window.stride;
  const int64_t common = std::gcd(stride, window.dilation);
  const int64_t period = stride / common;
  for (int64_t first_tap = 0; first_tap < std::min(window.size, period); ++first_tap) {
    const int64_t taps = CeilDiv(window.size - first_tap, period);
    const int64_t last_tap = first_tap + (taps - 1) * period;
    const int64_t reach = last_tap * window.dilation - window.pad_before;
    const int64_t place = (reach % stride + stride) % stride;
    AddStretches(axis, {{(place - reach) / stride, place},
                        {CountBelow(target_[axis] - place, stride, kMaxElements), {1, stride}},
                        last_tap,
                        {taps, {window.dilation / common, -period}}});
  }
}

void WindowGeometry::Cut(int64_t max_pixels) {
  cut_axis_ = 0;
  while (target_strides_[cut_axis_] > max_pixels) ++cut_axis_;
  const int64_t length = target_[cut_axis_];
  cuts_ = CeilDiv(length, max_pixels / target_strides_[cut_axis_]);
  tiles_ = Product(DimSpan(target_).first(cut_axis_)) * cuts_;
  tile_pixels_ = CeilDiv(length, cuts_) * target_strides_[cut_axis_];
}

Tile WindowGeometry::TileAt(int64_t index) const {
  Tile tile{.begin = {}, .end = target_};
  const auto edge = [&](int64_t cut) {
    return static_cast<int64_t>(__int128_t{target_[cut_axis_]} * cut / cuts_);
  };
  tile.begin[cut_axis_] = edge(index % cuts_);
  tile.end[cut_axis_] = edge(index % cuts_ + 1);
  index /= cuts_;
  for (int axis = cut_axis_; axis-- > 0; index /= target_[axis]) {
    tile.begin[axis] = index % target_[axis];
    tile.end[axis] = tile.begin[axis] + 1;
  }
  for (int axis = 0; axis < kPixelAxes; ++axis) {
    tile.first_pixel += tile.begin[axis] * target_strides_[axis];
    tile.pixels *= tile.end[axis] - tile.begin[axis];
  }
  return tile;
}

void WindowGeometry::ForEachBox(const Tile& tile, absl::FunctionRef<void(const Box&)> visit) const {
  VisitBoxes(tile, 0, {.pixels = {.origin = {0, -tile.first_pixel}}}, visit);
}

void WindowGeometry::VisitBoxes(const Tile& tile, int axis, const Box& outer,
                                absl::FunctionRef<void(const Box&)> visit) const {
  if (axis == kPixelAxes) return visit(outer);
  const int64_t source = source_strides_[axis];
  const int64_t target = target_strides_[axis];
  const int64_t window = window_strides_[axis];
  for (const auto& [place, places, tap, taps] : stretches_[axis]) {
    const Offsets step = places.step;
    const int64_t first = CountBelow(tile.begin[axis] - place.second, step.second, places.count);
    const int64_t end = CountBelow(tile.end[axis] - place.second, step.second, places.count);
    if (first == end) continue;
    Box box = outer;
    box.pixels.origin.first += (place.first + first * step.first) * source;
    box.pixels.origin.second += (place.second + first * step.second) * target;
    box.pixels.Append({end - first, {step.first * source, step.second * target}});
    box.taps.origin.second += tap * window;
    box.taps.Append({taps.count, {taps.step.first * source, taps.step.second * window}});
    VisitBoxes(tile, axis + 1, box, visit);
  }
}

}  // namespace gradwire::cpu
