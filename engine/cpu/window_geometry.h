// Which pixels of one image each pixel of another reads.
//
// Near a border a window loses taps, and the adjoint of a strided one has different taps from one
// pixel to the next. So the target is cut into boxes, in each of which every pixel has the same
// taps. A kernel then needs no padding and no tests, and does no arithmetic on zeros.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/cpu/kernels/window.h"
#include "engine/program/window.h"

namespace gradwire::cpu {

// All the batch axes as one, and then the spatial ones.
inline constexpr int kPixelAxes = 1 + kMaxSpatialAxes;

// Evenly spaced pairs of offsets, in row-major order.
struct Lattice {
  struct Axis {
    int64_t count = 1;
    Offsets step;
  };

  int64_t size() const;
  // From pixels and taps to elements.
  Lattice Scaled(int64_t first, int64_t second) const;
  // Adds an innermost axis, which joins the one before it if the two run on evenly.
  void Append(Axis axis);
  // Makes these the terms of `product`, in runs along the longest axis, which it lists in `table`.
  void SetRuns(Offsets* table, TableProduct& product) const;
  // Writes every pair to `table`.
  OffsetTable List(Offsets* table) const;

  Offsets origin;
  std::array<Axis, kPixelAxes> axes;
  int rank = 0;
};

struct Box {
  Lattice pixels;  // (The source pixel under the first tap, the target pixel within the tile.)
  Lattice taps;    // (The source pixel from there, the tap's position in the window.)
};

// Consecutive pixels of the target, which are also a range along each axis.
struct Tile {
  int64_t first_pixel = 0;
  int64_t pixels = 1;
  std::array<int64_t, kPixelAxes> begin;
  std::array<int64_t, kPixelAxes> end;
};

class WindowGeometry {
 public:
  // Of an instruction that slides its window over an image of shape `x` to give one of shape `y`.
  // The target is y, or x for the adjoint.
  WindowGeometry(const Window& window, DimSpan x, DimSpan y, bool adjoint);

  int64_t images() const { return target_[0]; }
  int64_t pixels() const { return Product(target_); }
  int64_t max_taps() const { return max_taps_; }  // Of a box.
  // Whether every pixel is in a box. One that has no taps is not.
  bool covers_target() const { return covers_target_; }

  // Cuts the target into even tiles of at most `max_pixels`.
  void Cut(int64_t max_pixels);
  int64_t tiles() const { return tiles_; }
  int64_t tile_pixels() const { return tile_pixels_; }  // At most.
  Tile TileAt(int64_t index) const;

  void ForEachBox(const Tile& tile, absl::FunctionRef<void(const Box&)> visit) const;

 private:
  // Evenly spaced places along one axis of the target, which have the same taps.
  struct Stretch {
    Offsets place;  // (Source, target.)
    Lattice::Axis places;
    int64_t tap;
    Lattice::Axis taps;  // (Source, window.)
  };

  void AddStretches(int axis, const Stretch& unclipped);
  void AddAdjointStretches(int axis, const WindowAxis& window);
  void VisitBoxes(const Tile& tile, int axis, const Box& outer,
                  absl::FunctionRef<void(const Box&)> visit) const;

  using Sizes = std::array<int64_t, kPixelAxes>;
  Sizes source_;
  Sizes target_;
  Dims source_strides_;
  Dims target_strides_;
  Dims window_strides_;
  std::array<std::vector<Stretch>, kPixelAxes> stretches_;
  int64_t max_taps_ = 1;
  bool covers_target_ = true;

  // A tile has one place along the axes before `cut_axis_`, and all along those after it.
  int cut_axis_ = 0;
  int64_t cuts_ = 1;
  int64_t tiles_ = 1;
  int64_t tile_pixels_ = 0;
};

}  // namespace gradwire::cpu
