#include "server/scheduling/background.h"

#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace gradwire::server {

// SCHED_IDLE would shield serving a little better, but under load it would all but stop training.
void MoveThisThreadToBackground() {
  static const int kNice = std::min(getpriority(PRIO_PROCESS, getpid()) + 10, 19);
  // The kernel's sched_attr, which Debian 12's C library does not declare.
  const struct {
    uint32_t size = sizeof(*this);
    uint32_t policy = SCHED_BATCH;
    uint64_t flags = 0;
    int32_t nice = kNice;
    uint32_t priority = 0;
    // Since Linux 6.12, a thread that wakes preempts one with a longer slice. This is the longest.
    uint64_t slice_nanoseconds = 100'000'000;
    uint64_t deadline = 0;
    uint64_t period = 0;
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace gradwire::server
