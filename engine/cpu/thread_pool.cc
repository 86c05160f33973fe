#include "engine/cpu/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/container/fixed_array.h"
#include "engine/cpu/allowance.h"
#include "engine/tensor/shape.h"
#include "hwy/cache_control.h"

namespace gradwire::cpu {
namespace {

// Waits without sleeping, for at most `patience`. After the first moments it gives way to any other
// thread that wants this core, which may be the very one that it waits for.
template <typename Ready>
bool SpinUntil(const Ready& ready, std::chrono::nanoseconds patience) {
  constexpr int kSpinsPerYield = 512;
  for (const auto start = std::chrono::steady_clock::now();; std::this_thread::yield()) {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (ready()) return true;
      hwy::Pause();
    }
    if (std::chrono::steady_clock::now() - start > patience) return false;
  }
}

// One loop. Each thread has a share of its own, the same from loop to loop, which keeps data in its
// core's cache. It takes that share's pieces from the front, and then others' from the back.
struct Job {
  struct alignas(64) Share {
    std::atomic<uint64_t> taken = 0;  // From the front in the low half, from the back in the high.
  };

  absl::FunctionRef<void(int64_t, int64_t)> body;
  int64_t count;
  int64_t pieces;  // In a share.
  absl::Span<Share> shares;
  std::atomic<int> helpers = 0;  // Still at work.

  void RunFrom(size_t own) const {
    if (pieces == 1) return RunPiece(own, 0);
    for (size_t i = 0; i < shares.size(); ++i) RunShare((own + i) % shares.size(), i == 0);
  }

  void RunShare(size_t share, bool from_front) const {
    constexpr uint64_t kOneFromBack = uint64_t{1} << 32;
    while (true) {
      const uint64_t taken = shares[share].taken.fetch_add(from_front ? 1 : kOneFromBack);
      const auto front = static_cast<int64_t>(taken % kOneFromBack);
      const auto back = static_cast<int64_t>(taken / kOneFromBack);
      if (front + back >= pieces) return;
      RunPiece(share, from_front ? front : pieces - 1 - back);
    }
  }

  void RunPiece(size_t share, int64_t piece) const {
    const int64_t all = std::ssize(shares) * pieces;
    piece += static_cast<int64_t>(share) * pieces;
    body(count * piece / all, count * (piece + 1) / all);
  }
};

struct Offer {
  Job* job;
  size_t share;
  int worker;  // Past the last if none was idle.
};

}  // namespace

class alignas(64) ThreadPool::Worker {
 public:
  ~Worker() {
    mailbox_ = &kLeave;
    Wake();
    thread_.join();
  }

  bool TryOffer(const Offer* offer) {
    const Offer* idle = nullptr;
    if (!mailbox_.compare_exchange_strong(idle, offer)) return false;
    if (asleep_) Wake();
    return true;
  }

  // Fails if the worker has taken the offer up.
  bool TryWithdraw(const Offer* offer) {
    return mailbox_.load() == offer && mailbox_.compare_exchange_strong(offer, nullptr);
  }

 private:
  void Wake() {
    const std::scoped_lock lock(mutex_);
    woken_.notify_one();
  }

  void Work() {
    // Covers the gaps between the steps of a plan, and between the plans of a training run.
    constexpr auto kAwakeFor = std::chrono::microseconds(200);
    while (true) {
      if (!SpinUntil([&] { return mailbox_.load() != nullptr; }, kAwakeFor)) {
        std::unique_lock lock(mutex_);
        asleep_ = true;
        if (mailbox_.load() == nullptr) woken_.wait(lock);
        asleep_ = false;
      }
      const Offer* offer = mailbox_.load();
      if (offer == &kLeave) return;
      __builtin_prefetch(offer);  // Each line from the caller's core takes as long as the exchange.
      if (offer == nullptr || !mailbox_.compare_exchange_strong(offer, &kBusy)) continue;
      Job& job = *offer->job;
      job.RunFrom(offer->share);
      mailbox_ = nullptr;
      --job.helpers;  // The job may be gone after this.
    }
  }

  static constexpr Offer kBusy{};
  static constexpr Offer kLeave{};

  std::atomic<const Offer*> mailbox_ = nullptr;
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::thread thread_{&Worker::Work, this};
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads > 0 ? threads : UsableCores()), workers_(threads_ - 1) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Fork(int64_t count, double nanoseconds,
                      absl::FunctionRef<void(int64_t, int64_t)> body) const {
  // A long loop gets more pieces than threads, so that one that falls behind does not hold up the
  // rest.
  constexpr double kPieceNanoseconds = 25'000;
  constexpr double kMaxPieces = 32;
  const int threads = static_cast<int>(std::min<int64_t>(ThreadsFor(nanoseconds), count));
  const auto pieces =
      static_cast<int64_t>(std::clamp(nanoseconds / threads / kPieceNanoseconds, 1.0, kMaxPieces));
  absl::FixedArray<Job::Share, 4> shares(threads);
  Job job{body, count, std::min(pieces, count / threads), absl::MakeSpan(shares), threads - 1};
  absl::InlinedVector<Offer, 15> offers(threads - 1);
  for (int share = 1, worker = 0; share < threads; ++share, ++worker) {
    Offer& offer = offers[share - 1] = {&job, static_cast<size_t>(share)};
    while (worker < threads_ - 1 && !workers_[worker].TryOffer(&offer)) ++worker;
    offer.worker = worker;
  }
  job.RunFrom(0);
  // No share waits for a worker that is asleep, or has lost its core, or is another caller's.
  for (const Offer& offer : offers) {
    if (offer.worker < threads_ - 1 && !workers_[offer.worker].TryWithdraw(&offer)) continue;
    --job.helpers;
    job.RunFrom(offer.share);
  }
  SpinUntil([&] { return job.helpers.load() == 0; }, std::chrono::nanoseconds::max());
}

void Scratch::Grow(int64_t bytes) {
  lines_ = std::make_unique_for_overwrite<Line[]>(CeilDiv(bytes, sizeof(Line)));
  capacity_ = bytes;
}

std::byte* KernelScratch(int64_t bytes) {
  thread_local Scratch scratch;
  return scratch.Reserve(bytes);
}

}  // namespace gradwire::cpu
