// A simulated AI core, after the programming model of Huawei's Ascend C.
//
// Compute units see only a small local buffer. A kernel divides that into queues, and moves each
// tile through three stages: copy in from global memory, compute, and copy out. Whatever would
// break a rule of that model throws std::logic_error.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace gradwire::npu_sim {

inline constexpr int64_t kBlockBytes = 32;  // The unit of local addresses and of plain copies.
inline constexpr int64_t kLocalBytes = int64_t{192} << 10;

constexpr int64_t InBlocks(int64_t bytes) { return (bytes + kBlockBytes - 1) & -kBlockBytes; }

inline void Require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(std::string("a kernel broke a rule of the core: ") + rule);
}

// Two types, so that no kernel can hand global memory to a compute unit.
struct GlobalTensor {
  std::span<std::byte> bytes;
};
struct LocalTensor {
  std::span<std::byte> bytes;

  // Where a compute unit reads or writes it.
  std::byte* data() const {
    Require(reinterpret_cast<uintptr_t>(bytes.data()) % kBlockBytes == 0,
            "a local address is a multiple of 32 bytes");
    return bytes.data();
  }
};

inline void RequireApart(LocalTensor destination, LocalTensor source) {
  Require(destination.data() + destination.bytes.size() <= source.data() ||
              source.data() + source.bytes.size() <= destination.data(),
          "source and destination do not overlap");
}

// Hands out the local buffer, for the length of one kernel.
class Pipe {
 public:
  LocalTensor InitBuffer(int64_t bytes) {
    bytes = InBlocks(bytes);
    Require(used_ + bytes <= kLocalBytes, "a kernel's buffers fit the local memory");
    used_ += bytes;
    return {std::span(memory_->bytes).subspan(used_ - bytes, bytes)};
  }

 private:
  struct alignas(64) Memory {
    std::array<std::byte, kLocalBytes> bytes;
  };
  std::unique_ptr<Memory> memory_ = std::make_unique_for_overwrite<Memory>();
  int64_t used_ = 0;
};

// Passes tiles from one stage to the next. It has two buffers, so one can be filled while the other
// is in use. Each goes through the four calls in order.
class Queue {
 public:
  Queue(Pipe& pipe, int64_t bytes)
      : buffers_{{{pipe.InitBuffer(bytes)}, {pipe.InitBuffer(bytes)}}} {}

  LocalTensor AllocTensor() {
    auto* const free = std::ranges::find(buffers_, State::kFree, &Slot::state);
    Require(free != buffers_.end(), "a queue holds at most two tiles");
    free->state = State::kFilling;
    return free->tensor;
  }
  void EnQue(LocalTensor tensor) {
    Advance(tensor, State::kFilling, State::kQueued);
    queued_.push_back(tensor);
  }
  LocalTensor DeQue() {
    Require(!queued_.empty(), "a tile is queued before it is taken");
    const LocalTensor tensor = queued_.front();
    queued_.pop_front();
    Advance(tensor, State::kQueued, State::kInUse);
    return tensor;
  }
  void FreeTensor(LocalTensor tensor) { Advance(tensor, State::kInUse, State::kFree); }

 private:
  enum class State : uint8_t { kFree, kFilling, kQueued, kInUse };
  struct Slot {
    LocalTensor tensor;
    State state = State::kFree;
  };

  void Advance(LocalTensor tensor, State from, State to) {
    auto* const slot = std::ranges::find(buffers_, tensor.bytes.data(),
                                         [](const Slot& each) { return each.tensor.bytes.data(); });
    Require(slot != buffers_.end() && slot->state == from,
            "a tile is allocated, queued, taken and freed in that order");
    slot->state = to;
  }

  std::array<Slot, 2> buffers_;
  std::deque<LocalTensor> queued_;
};

// Some rows of a row-major tensor in global memory. In local memory each starts on a block.
struct Rows {
  int64_t offset;  // In bytes, as are the next two.
  int64_t stride;  // 0 repeats a row.
  int64_t length;
  int64_t count;

  int64_t local_stride() const { return InBlocks(length); }

  void RequireWithin(LocalTensor local, GlobalTensor global) const {
    Require(count * local_stride() <= std::ssize(local.bytes), "a tile fits its buffer");
    Require(offset >= 0 && offset + (count - 1) * stride + length <= std::ssize(global.bytes),
            "a copy stays within its tensor");
  }
};

// Ascend C's DataCopyPad: a row's tail is padded with zeros on the way in, and cut on the way out.
inline void CopyIn(LocalTensor to, GlobalTensor from, const Rows& rows) {
  rows.RequireWithin(to, from);
  for (int64_t row = 0; row < rows.count; ++row) {
    std::byte* const local = to.data() + row * rows.local_stride();
    std::memcpy(local, &from.bytes[rows.offset + row * rows.stride], rows.length);
    std::memset(local + rows.length, 0, rows.local_stride() - rows.length);
  }
}

inline void CopyOut(GlobalTensor to, LocalTensor from, const Rows& rows) {
  rows.RequireWithin(from, to);
  for (int64_t row = 0; row < rows.count; ++row) {
    std::memcpy(&to.bytes[rows.offset + row * rows.stride], from.data() + row * rows.local_stride(),
                rows.length);
  }
}

// Runs the three stages over `tiles`, copying each in while the one before is still to be computed.
void RunPipeline(int64_t tiles, const auto& copy_in, const auto& compute, const auto& copy_out) {
  copy_in(int64_t{0});
  for (int64_t tile = 0; tile < tiles; ++tile) {
    if (tile + 1 < tiles) copy_in(tile + 1);
    compute(tile);
    copy_out(tile);
  }
}

}  // namespace gradwire::npu_sim
