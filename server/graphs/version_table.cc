#include "server/graphs/version_table.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "engine/tensor/status.h"
#include "server/graphs/names.h"
#include "server/graphs/retention.h"

namespace gradwire::server {

VersionTable::VersionTable(const std::vector<StoredVersion>& versions, Labels labels)
    : labels_(std::move(labels)) {
  for (const StoredVersion& version : versions) entries_[version.info.number()] = {version};
}

absl::StatusOr<VersionTable::Entry*> VersionTable::Find(Selector selector) {
  auto [number, label] = selector;
  if (number < 0) return InvalidArgument("version must be 0 or more, not ", number);
  if (number != 0 && !label.empty()) return InvalidArgument("give a version or a label, not both");
  if (empty()) return absl::NotFoundError("it has just been deleted");
  if (number == 0) {
    const auto labelled =
        labels_.find(label.empty() ? kServedLabel : std::string_view(label.data(), label.size()));
    if (labelled == labels_.end() && !label.empty() && label != kLatestLabel) {
      return absl::NotFoundError(absl::StrCat("there is no label '", label, "'"));
    }
    number = labelled == labels_.end() ? latest() : labelled->second;
  }
  if (const auto found = entries_.find(number); found != entries_.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat("version ", number, number < latest() ? " is no longer kept" : " does not exist",
                   "; the latest is ", latest()));
}

absl::StatusOr<int64_t> VersionTable::BeforeServed() {
  GW_ASSIGN_OR_RETURN(const Entry* const served, Find({}));
  auto place = entries_.find(served->number());
  // A copy stands where its original does, so that each rollback goes further back.
  while (place->second.info.origin() == v1::Version::ROLLBACK) {
    const int64_t original = place->second.info.parent_version();
    place = entries_.lower_bound(original);
    if (place->first != original) break;
  }
  if (place != entries_.begin()) return std::prev(place)->first;
  return absl::FailedPreconditionError(
      absl::StrCat("there is no version to go back to from version ", served->number()));
}

VersionPtr VersionTable::AnyOf(BundleId upload) const {
  for (const Entry& entry : entries_ | std::views::values) {
    if (entry.upload != upload) continue;
    if (VersionPtr version = entry.loaded.lock()) return version;
  }
  return nullptr;
}

v1::Version VersionTable::Describe(const Entry& entry) const {
  v1::Version info = entry.info;
  for (const auto& [label, number] : labels_) {
    if (number == entry.number()) info.add_labels(label);
  }
  return info;
}

std::vector<v1::Version> VersionTable::DescribeAll() const {
  std::vector<v1::Version> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_ | std::views::values) all.push_back(Describe(entry));
  return all;
}

std::vector<int64_t> VersionTable::ToDropForOneMore(int64_t limit, int own_pins) const {
  using google::protobuf::util::TimeUtil;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::vector<AgedVersion> aged;
  aged.reserve(entries_.size());
  for (const auto& [number, entry] : entries_) {
    const bool in_use =
        entry.loaded.use_count() > (entry.held ? 1 : 0) + (number == latest() ? own_pins : 0);
    const std::chrono::nanoseconds made(TimeUtil::TimestampToNanoseconds(entry.info.create_time()));
    aged.push_back({number, std::chrono::duration<double>(now - made).count(),
                    in_use || entry.info.origin() == v1::Version::UPLOAD || IsLabelled(number)});
  }
  return VersionsToDrop(std::move(aged), limit);
}

bool VersionTable::IsLabelled(int64_t number) const {
  return std::ranges::contains(labels_ | std::views::values, number);
}

void VersionTable::Add(const StoredVersion& stored, const VersionPtr& version) {
  entries_[version->number] = {stored, version, version};
}

std::vector<VersionPtr> VersionTable::Settle() {
  constexpr size_t kRecentlyNamed = 4;
  std::vector<int64_t> times;
  for (const Entry& entry : entries_ | std::views::values) {
    if (entry.last_named > 0) times.push_back(entry.last_named);
  }
  std::ranges::sort(times, std::greater());
  const int64_t recent = times.size() > kRecentlyNamed ? times[kRecentlyNamed - 1] : 1;
  std::vector<VersionPtr> released;
  for (auto& [number, entry] : entries_) {
    if (number == latest() || IsLabelled(number) || entry.last_named >= recent) {
      entry.held = entry.loaded.lock();
    } else if (entry.held != nullptr) {
      released.push_back(std::exchange(entry.held, nullptr));
    }
  }
  return released;
}

VersionPtr VersionTable::Drop(int64_t number) {
  return std::move(entries_.extract(number).mapped().held);
}

}  // namespace gradwire::server
