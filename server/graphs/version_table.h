// The versions and labels of one graph, as they are in the store.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "server/graphs/version.h"
#include "server/store/catalog.h"

namespace gradwire::server {

// At most one is set. With neither, it is the served version.
struct Selector {
  int64_t number = 0;
  absl::string_view label;
};

// Not thread-safe. It is empty before its graph's first version and after its deletion.
class VersionTable {
 public:
  struct Entry : StoredVersion {
    std::weak_ptr<const Version> loaded;
    // Keeps it in memory while it is the latest, or once a call has named it.
    VersionPtr held;
    bool is_named = false;

    int64_t number() const { return info.number(); }
  };

  VersionTable() = default;
  VersionTable(const std::vector<StoredVersion>& versions, Labels labels);

  bool empty() const { return entries_.empty(); }
  int64_t latest() const { return entries_.rbegin()->first; }
  Labels& labels() { return labels_; }

  absl::StatusOr<Entry*> Find(Selector selector);
  // What a rollback goes to by default.
  absl::StatusOr<int64_t> BeforeServed();
  // A version in memory that descends from this upload, if there is one.
  VersionPtr AnyOf(BundleId upload) const;

  v1::Version Describe(const Entry& entry) const;
  std::vector<v1::Version> DescribeAll() const;

  // See retention.h.
  std::vector<int64_t> ToDropForOneMore(int64_t limit) const;

  // These return what they let go of, for the caller to free outside its lock.
  VersionPtr Add(const StoredVersion& stored, const VersionPtr& version);
  VersionPtr Drop(int64_t number);

 private:
  std::map<int64_t, Entry> entries_;
  Labels labels_;
};

}  // namespace gradwire::server
