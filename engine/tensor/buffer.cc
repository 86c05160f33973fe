#include "engine/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "engine/tensor/shape.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

constexpr int64_t kLargeBytes = int64_t{128} << 10;  // Where malloc starts to map fresh pages.
constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kMaxIdleBytes = int64_t{256} << 20;

// Keeps recently freed large blocks, because faulting fresh pages in costs several times more than
// an element-wise kernel that fills them.
class BlockPool {
 public:
  static BlockPool& Get() {
    static auto* const pool = new BlockPool;  // Outlives every static tensor.
    return *pool;
  }

  // Eight sizes to each doubling, so that similar requests share blocks.
  static int64_t SizeClass(int64_t bytes) {
    return RoundUp(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8);
  }

  void* Take(int64_t bytes) {
    {
      const std::scoped_lock lock(mutex_);
      const auto found = std::ranges::find(idle_, bytes, &Block::bytes);
      if (found != idle_.end()) {
        void* data = found->data;
        idle_bytes_ -= bytes;
        idle_.erase(found);
        return data;
      }
    }
    void* data = nullptr;
    if (posix_memalign(&data, bytes >= kHugePage ? kHugePage : kCacheLine, bytes) != 0) {
      return nullptr;
    }
    if (bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
    return data;
  }

  void Give(void* data, int64_t bytes) {
    if (bytes > kMaxIdleBytes) return std::free(data);
    const std::scoped_lock lock(mutex_);
    idle_.push_front({data, bytes});
    for (idle_bytes_ += bytes; idle_bytes_ > kMaxIdleBytes; idle_.pop_back()) {
      idle_bytes_ -= idle_.back().bytes;
      std::free(idle_.back().data);
    }
  }

 private:
  struct Block {
    void* data;
    int64_t bytes;
  };

  std::mutex mutex_;
  std::deque<Block> idle_;  // Newest first.
  int64_t idle_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Buffer::Ptr> Buffer::Allocate(int64_t bytes) {
  auto buffer = std::make_shared<Buffer>(Private{});
  if (bytes >= kLargeBytes) {
    buffer->large_bytes_ = BlockPool::SizeClass(bytes);
    buffer->allocation_ = BlockPool::Get().Take(buffer->large_bytes_);
  } else {
    // Aligned by hand: glibc's aligned allocation bypasses its per-thread cache.
    buffer->allocation_ = std::malloc(bytes + kCacheLine);
  }
  if (buffer->allocation_ == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory for ", bytes, " bytes"));
  }
  const uintptr_t padding = -reinterpret_cast<uintptr_t>(buffer->allocation_) % kCacheLine;
  buffer->data_ = static_cast<std::byte*>(buffer->allocation_) + padding;
  return buffer;
}

Buffer::Ptr Buffer::Borrow(const void* data, std::shared_ptr<const void> owner) {
  auto buffer = std::make_shared<Buffer>(Private{});
  buffer->data_ = static_cast<std::byte*>(const_cast<void*>(data));
  buffer->owner_ = std::move(owner);
  return buffer;
}

Buffer::~Buffer() {
  if (account_ != nullptr) *account_ -= charge_;
  for (const DerivedCopy* copy = derived_.load(); copy != nullptr;) {
    delete std::exchange(copy, copy->next);
  }
  if (large_bytes_ != 0 && allocation_ != nullptr) {
    BlockPool::Get().Give(allocation_, large_bytes_);
  } else {
    std::free(allocation_);
  }
}

absl::StatusOr<const std::byte*> Buffer::Derived(const Recipe& recipe, int64_t bytes,
                                                 absl::FunctionRef<void(std::byte*)> fill) {
  const auto make = [&]() -> absl::StatusOr<Object> {
    GW_ASSIGN_OR_RETURN(const Ptr buffer, Allocate(bytes));
    fill(buffer->data());
    return Object(buffer, buffer->data());
  };
  GW_ASSIGN_OR_RETURN(const Object* const copy, Attached(recipe, make));
  return static_cast<const std::byte*>(copy->get());
}

absl::StatusOr<const Buffer::Object*> Buffer::Attached(
    const Recipe& recipe, absl::FunctionRef<absl::StatusOr<Object>()> make) {
  std::unique_ptr<DerivedCopy> made;
  DerivedCopy* head = derived_.load(std::memory_order_acquire);
  do {
    for (const DerivedCopy* copy = head; copy != nullptr; copy = copy->next) {
      if (copy->recipe == recipe) return &copy->object;
    }
    if (made == nullptr) {
      GW_ASSIGN_OR_RETURN(Object object, make());
      made = std::make_unique<DerivedCopy>(DerivedCopy{recipe, std::move(object), nullptr});
    }
    made->next = head;
  } while (!derived_.compare_exchange_weak(head, made.get()));
  return &made.release()->object;
}

}  // namespace gradwire
