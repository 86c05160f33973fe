// Preloaded into the server, it stands between SQLite and the disk. $FAULTY_DISK names its folder.
//
// While the file "fault" there holds a kind and a number n, every n-th call of that kind fails:
// "write" and "full" after half of their bytes, and "sync" without syncing.
//
// If the folder "synced" is there, it gets a copy of each file as it is synced. Those copies are
// what a power cut would leave.

#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

namespace fs = std::filesystem;

fs::path Folder() {
  const char* const folder = std::getenv("FAULTY_DISK");  // NOLINT(concurrency-mt-unsafe)
  return folder != nullptr ? folder : "";
}

bool Fails(const std::string& kind) {
  static std::atomic<int> calls = 0;
  std::string armed;
  int period = 0;
  std::ifstream(Folder() / "fault") >> armed >> period;
  return armed == kind && period > 0 && ++calls % period == 0;
}

int Failure(int cause) {
  errno = cause;
  return -1;
}

int Sync(int descriptor) {
  if (Fails("sync")) return Failure(EIO);
  const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  if (is_regular_file(file) && exists(Folder() / "synced")) {
    copy_file(file, Folder() / "copy", fs::copy_options::overwrite_existing);
    rename(Folder() / "copy", Folder() / "synced" / file.filename());
  }
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t pwrite64(int descriptor, const void* bytes, size_t count, off64_t offset) {
  static auto* const real = reinterpret_cast<decltype(&pwrite64)>(dlsym(RTLD_NEXT, "pwrite64"));
  const bool is_full = Fails("full");
  if (!is_full && !Fails("write")) return real(descriptor, bytes, count, offset);
  real(descriptor, bytes, count / 2, offset);
  return Failure(is_full ? ENOSPC : EIO);
}

int fsync(int descriptor) { return Sync(descriptor); }
int fdatasync(int descriptor) { return Sync(descriptor); }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
