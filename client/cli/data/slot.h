// What a command wants from its files, and the rules by which their contents are made to fit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gradwire/tensor.h"

namespace gradwire::cli {

// A tensor that a file may give.
struct Slot {
  std::string name;
  client::DType dtype = client::DType::kFloat32;
  std::optional<client::Dimensions> shape;  // Unset if any will do.
  // A tangent or cotangent, which may have one more axis in front.
  bool stackable = false;
  // A cross-entropy's target: probabilities as above, or else integer classes without this axis.
  std::optional<int64_t> class_axis;
  // From --columns: names, and ranges "first..last".
  client::Names columns;

  // Whether its first axis is open, or might be.
  bool HasRows() const;
  // With its choices made for data of this shape.
  Slot For(const client::Shape& given) const;
};

using Slots = std::vector<Slot>;

// The slot's shape for data of the shape `given`. Axes of size 1 come and go, and flat rows are
// folded, but never so that elements could be taken in the wrong order. The rows of a table stay
// rows. `origin` is for the error.
client::Shape FitShape(const client::Shape& given, const Slot& slot, bool is_table,
                       const std::string& origin);

// The numbers that a dtype holds: for an integer one, those that also pass through a double
// exactly.
class NumberRange {
 public:
  explicit NumberRange(client::DType dtype);

  bool Holds(double number) const;
  std::string WhyNot(double number) const;

 private:
  client::DType dtype_;
  bool whole_;
  double least_ = 0;
  double most_ = 0;
};

// The places among `labels` (columns, keys or arrays) of those that make `slot`, in order. None if
// they are not there. Throws if the choice is not clear.
std::vector<size_t> LabelsOf(const Slot& slot, const Slots& all, const client::Names& labels,
                             const std::string& origin);

}  // namespace gradwire::cli
