// ArgSort and ScatterMax. Both work along the middle axis of a tensor [outer, length, inner].

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>

#include "engine/cpu/step.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

// An element of any dtype as one integer, so that one sort serves them all.
struct Entry {
  uint64_t rank;
  int64_t position;

  auto operator<=>(const Entry&) const = default;
};

template <typename T>
uint64_t RankOf(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (IsFloat(DTypeOf<T>())) {
    const double number = static_cast<double>(x) + 0;  // The two zeros become one.
    if (std::isnan(number)) return std::numeric_limits<uint64_t>::max();
    const auto bits = std::bit_cast<uint64_t>(number);
    return number < 0 ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? static_cast<uint64_t>(x) ^ kSign : x;
  }
}

// Reads every `stride`th element. `flip` is all ones to reverse the order, or else 0.
template <typename T>
void ReadEntries(const std::byte* from, int64_t stride, uint64_t flip, absl::Span<Entry> entries) {
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    entries[i] = {RankOf(reinterpret_cast<const T*>(from)[i * stride]) ^ flip, i};
  }
}

// Puts the `count` least entries first, in order. A long sort goes in parts, and so can be stopped.
void SortFirst(absl::Span<Entry> entries, size_t count, const std::stop_token& stop) {
  constexpr size_t kMaxPart = size_t{1} << 20;
  constexpr size_t kHeapPaysBelow = 32;  // One in so many entries.
  if (stop.stop_requested() || std::ranges::is_sorted(entries)) return;
  if (count < entries.size() / kHeapPaysBelow && count < kMaxPart) {
    std::ranges::partial_sort(entries, entries.begin() + count);
  } else if (count == entries.size() && count <= kMaxPart) {
    std::ranges::sort(entries);
  } else {
    const size_t split = count < entries.size() ? count : count / 2;
    std::ranges::nth_element(entries, entries.begin() + split);
    SortFirst(entries.first(split), split, stop);
    if (split < count) SortFirst(entries.subspan(split), count - split, stop);
  }
}

class ArgSortStep : public Step {
 public:
  explicit ArgSortStep(const StepSource& source)
      : Step(source, 2.0 * static_cast<double>(source.operand_type(0).size()) +
                         40.0 * static_cast<double>(source.anchor().type.size())),
        split_(source.operand_type(0).shape, source.anchor().attributes[0]),
        count_(source.anchor().type.shape[source.anchor().attributes[0]]),
        element_(SizeOf(source.operand_type(0).dtype)),
        flip_(source.anchor().attributes[1] != 0 ? ~uint64_t{0} : 0),
        read_(
            VisitDType(source.operand_type(0).dtype, []<typename T>() { return &ReadEntries<T>; })),
        from_(source.operand(0)),
        to_(source.result()) {}

  absl::Status Run(const Frame& frame) const override {
    std::atomic<bool> out_of_memory = false;
    ParallelFor(split_.outer * split_.inner, [&](int64_t begin, int64_t end) {
      const auto buffer = Buffer::Allocate(split_.length * int64_t{sizeof(Entry)});
      if (!buffer.ok()) return out_of_memory.store(true);
      const absl::Span<Entry> entries(reinterpret_cast<Entry*>((*buffer)->data()), split_.length);
      for (int64_t line = begin; line < end && !frame.stop.stop_requested(); ++line) {
        Sort(frame, line / split_.inner, line % split_.inner, entries);
      }
    });
    return out_of_memory ? absl::ResourceExhaustedError("there is not enough memory to sort")
                         : absl::OkStatus();
  }

 private:
  void Sort(const Frame& frame, int64_t outer, int64_t column, absl::Span<Entry> entries) const {
    const int64_t inner = split_.inner;
    read_(frame.At(from_) + (outer * split_.length * inner + column) * element_, inner, flip_,
          entries);
    SortFirst(entries, count_, frame.stop);
    int64_t* const to = reinterpret_cast<int64_t*>(frame.At(to_)) + outer * count_ * inner + column;
    for (int64_t i = 0; i < count_; ++i) to[i * inner] = entries[i].position;
  }

  AxisSplit split_;
  int64_t count_;
  int64_t element_;
  uint64_t flip_;
  decltype(&ReadEntries<float>) read_;
  Location from_;
  Location to_;
};

// Of one list of bools, as NonZero and Compress need. Two passes put them in order.
class ArgPartitionStep : public Step {
 public:
  explicit ArgPartitionStep(const StepSource& source)
      : Step(source, static_cast<double>(source.operand_type(0).size())),
        length_(source.operand_type(0).size()),
        count_(source.anchor().type.size()),
        descending_(source.anchor().attributes[1] != 0),
        from_(source.operand(0)),
        to_(source.result()) {}

  static bool Suits(const StepSource& source) {
    const TensorType& type = source.operand_type(0);
    return type.dtype == DType::kBool && type.size() == type.shape[source.anchor().attributes[0]];
  }

  absl::Status Run(const Frame& frame) const override {
    const auto* const from = reinterpret_cast<const uint8_t*>(frame.At(from_));
    auto* const to = reinterpret_cast<int64_t*>(frame.At(to_));
    int64_t found = 0;
    for (const bool wanted : {descending_, !descending_}) {
      for (int64_t i = 0; i < length_ && found < count_; ++i) {
        to[found] = i;
        found += static_cast<int64_t>((from[i] != 0) == wanted);
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t length_;
  int64_t count_;
  bool descending_;
  Location from_;
  Location to_;
};

// One plane [length, inner] of the result.
template <typename T>
void ScatterPlane(const std::byte* from, DimSpan indices, const AxisSplit& split, std::byte* to) {
  using Limits = std::numeric_limits<T>;
  const T* update = reinterpret_cast<const T*>(from);
  T* const table = reinterpret_cast<T*>(to);
  std::fill_n(table, split.length * split.inner,
              Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest());
  for (const int64_t index : indices) {
    T* const row = table + (index < 0 ? index + split.length : index) * split.inner;
    for (int64_t i = 0; i < split.inner; ++i, ++update) {
      row[i] = *update > row[i] || std::isnan(*update) ? *update : row[i];
    }
  }
}

class ScatterMaxStep : public Step {
 public:
  explicit ScatterMaxStep(const StepSource& source)
      : Step(source,
             CopyNanoseconds(4 * source.operand_type(0).bytes() + source.anchor().type.bytes())),
        split_(source.anchor().type.shape, source.anchor().attributes[0]),
        count_(source.operand_type(1).shape.back()),
        row_bytes_(split_.inner * SizeOf(source.anchor().type.dtype)),
        scatter_(
            VisitDType(source.anchor().type.dtype,
                       []<typename T>() {
                         // Halves have been widened by now.
                         return &ScatterPlane<std::conditional_t<IsHalf(DTypeOf<T>()), float, T>>;
                       })),
        from_(source.operand(0)),
        indices_(source.operand(1)),
        to_(source.result()),
        origin_(source.anchor().origin) {}

  absl::Status Run(const Frame& frame) const override {
    const DimSpan indices(reinterpret_cast<const int64_t*>(frame.At(indices_)),
                          split_.outer * count_);
    GW_RETURN_IF_ERROR(CheckIndices(indices, -split_.length, split_.length, origin_, "index"));
    ParallelFor(split_.outer, [&](int64_t begin, int64_t end) {
      for (int64_t outer = begin; outer < end; ++outer) {
        scatter_(frame.At(from_) + outer * count_ * row_bytes_,
                 indices.subspan(outer * count_, count_), split_,
                 frame.At(to_) + outer * split_.length * row_bytes_);
      }
    });
    return absl::OkStatus();
  }

 private:
  AxisSplit split_;
  int64_t count_;  // Of indices for each plane.
  int64_t row_bytes_;
  decltype(&ScatterPlane<float>) scatter_;
  Location from_;
  Location indices_;
  Location to_;
  Origin origin_;
};

}  // namespace

StepPtr MakeOrderingStep(const StepSource& source) {
  if (source.anchor().op == Op::kScatterMax) return std::make_unique<ScatterMaxStep>(source);
  if (ArgPartitionStep::Suits(source)) return std::make_unique<ArgPartitionStep>(source);
  return std::make_unique<ArgSortStep>(source);
}

}  // namespace gradwire::cpu
