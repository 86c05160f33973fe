#include "server/store/uploads.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/tensor/status.h"
#include "gradwire/stored/stored.pb.h"

namespace gradwire::server {
namespace {

constexpr const char* kUploadRecord = "upload";
constexpr const char* kUploadContent = "content";

std::string PieceName(int index) { return absl::StrCat("data/", index); }

// Joins the pieces of external data into parts of a few megabytes.
class PieceSaver {
 public:
  PieceSaver(BundleWriter& bundle, stored::Upload& record) : bundle_(bundle), record_(record) {}

  absl::Status Add(const DataPiece& piece) {
    constexpr size_t kPartBytes = size_t{4} << 20;
    if (piece.location != location_ || bytes_.size() >= kPartBytes) GW_RETURN_IF_ERROR(Flush());
    location_ = std::string(piece.location);
    bytes_.append(piece.bytes.data(), piece.bytes.size());
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (bytes_.empty()) return absl::OkStatus();
    record_.add_locations(location_);
    return bundle_.AddOwned(PieceName(record_.locations_size() - 1), std::exchange(bytes_, {}));
  }

 private:
  BundleWriter& bundle_;
  stored::Upload& record_;
  std::string location_;
  std::string bytes_;
};

}  // namespace

absl::StatusOr<ImportedModel> ImportAndSave(const Upload& upload, BundleWriter& bundle) {
  stored::Upload record;
  record.set_is_text(upload.is_text);
  PieceSaver saver(bundle, record);
  Upload watched = upload;
  if (upload.next_piece) {
    watched.next_piece = [&](Upload::Locations named) -> absl::StatusOr<std::optional<DataPiece>> {
      GW_ASSIGN_OR_RETURN(const std::optional<DataPiece> piece, upload.next_piece(named));
      if (piece && std::ranges::binary_search(named, piece->location)) {
        GW_RETURN_IF_ERROR(saver.Add(*piece));
      }
      return piece;
    };
  }
  GW_ASSIGN_OR_RETURN(ImportedModel imported, Import(watched));
  GW_RETURN_IF_ERROR(saver.Flush());
  GW_RETURN_IF_ERROR(bundle.Add(kUploadContent, upload.content));
  GW_RETURN_IF_ERROR(bundle.AddOwned(kUploadRecord, record.SerializeAsString()));
  return imported;
}

absl::StatusOr<ImportedModel> LoadUpload(Store& store, BundleId id) {
  absl::StatusOr<ImportedModel> imported;
  GW_RETURN_IF_ERROR(store.Read([&](Connection& database) {
    BundleReader bundle(database, id);
    stored::Upload record;
    bundle.Read(kUploadRecord, record);
    const std::string content = bundle.Read(kUploadContent);
    if (!database.status().ok()) return;
    int next = 0;
    std::string bytes;
    const auto next_piece = [&](Upload::Locations) -> absl::StatusOr<std::optional<DataPiece>> {
      if (next == record.locations_size()) return std::nullopt;
      bytes = bundle.Read(PieceName(next));
      GW_RETURN_IF_ERROR(database.status());
      return DataPiece{record.locations(next++), bytes};
    };
    imported = Import({.content = content, .is_text = record.is_text(), .next_piece = next_piece});
  }));
  return imported;
}

}  // namespace gradwire::server
