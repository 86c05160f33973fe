// train: streams the files' rows to the server in chunks.

#include <algorithm>
#include <deque>
#include <exception>
#include <functional>
#include <random>

#include "client/cli/commands.h"
#include "client/cli/graph_slots.h"
#include "client/cli/progress.h"
#include "client/cli/train_plan.h"

namespace gradwire::cli {
namespace {

// Small enough to stay in cache, and large enough to hide the cost of a message.
constexpr int64_t kChunkBytes = int64_t{1} << 20;

// Picks a fraction of the rows as they pass: one at random from each stretch, so that the count is
// right and data that is sorted or periodic is sampled evenly.
class HoldOut {
 public:
  HoldOut(double fraction, uint64_t seed) : fraction_(fraction), random_(seed) { Draw(); }

  bool TakesNextRow() {
    if (static_cast<double>(++rows_) <= next_) return false;
    ++taken_;
    Draw();
    return true;
  }

  int64_t rows() const { return rows_; }
  int64_t taken() const { return taken_; }

 private:
  void Draw() {
    next_ = (static_cast<double>(taken_) + std::uniform_real_distribution()(random_)) / fraction_;
  }

  double fraction_;
  std::mt19937_64 random_;
  int64_t rows_ = 0;
  int64_t taken_ = 0;
  double next_ = 0;
};

client::Tensors SelectRows(client::Tensors tensors, const client::Names& names,
                           const std::vector<size_t>& rows) {
  for (const std::string& name : names) {
    client::Tensor& tensor = tensors.at(name);
    client::Shape shape = tensor.shape();
    const size_t row_bytes = tensor.bytes().size() / std::exchange(shape[0], std::ssize(rows));
    std::string bytes;
    for (const size_t row : rows) bytes.append(tensor.bytes().data() + row * row_bytes, row_bytes);
    tensor = client::Tensor(tensor.dtype(), shape, bytes);
  }
  return tensors;
}

Slots TrainingSlots(const client::GraphInfo& graph, const std::optional<Slot>& target) {
  Slots slots = InputSlots(graph);
  // A graph that was exported for one batch size has rows all the same.
  const bool fixed_batch = std::ranges::none_of(slots, &Slot::HasRows);
  if (target && !std::ranges::contains(slots, target->name, &Slot::name)) slots.push_back(*target);
  for (Slot& slot : slots) {
    const bool has_rows = fixed_batch || (target && slot.name == target->name);
    if (has_rows && slot.shape && !slot.shape->empty())
      slot.shape->front() = client::Dimension("rows");
  }
  return slots;
}

// Reads the training data and then the validation data.
class ChunkReader {
 public:
  ChunkReader(const Arguments& arguments, const client::GraphInfo& graph, const Slots& slots)
      : train_(arguments.train),
        data_(arguments.data, slots, std::bind_front(SlotOf, std::cref(graph)),
              arguments.data_options),
        chunk_rows_(train_.chunk_rows) {
    if (!train_.validation.empty()) {
      validation_.emplace(train_.validation, slots, std::bind_front(SlotOf, std::cref(graph)),
                          arguments.data_options);
    }
    if (train_.validation_fraction > 0)
      hold_out_.emplace(train_.validation_fraction, train_.options.seed);
    if (chunk_rows_ == 0) {
      // Whole batches, for the modes that train on each chunk alone.
      const int64_t unit = train_.mode == client::StreamMode::kGather
                               ? 1
                               : std::max<int64_t>(train_.options.batch_size, 1);
      chunk_rows_ =
          std::max<int64_t>(kChunkBytes / std::max<int64_t>(data_.RowBytes(), 1) / unit, 1) * unit;
    }
  }

  const DataSet& data() const { return data_; }

  std::optional<client::Chunk> Next() {
    while (ready_.empty() && ReadMore()) {
    }
    if (ready_.empty()) return std::nullopt;
    client::Chunk chunk = std::move(ready_.front());
    ready_.pop_front();
    const std::string& id = train_.options.guard.request_id;
    if (train_.mode == client::StreamMode::kOnline && !id.empty())
      chunk.request_id = std::format("{}/{}", id, chunks_++);
    return chunk;
  }

 private:
  bool ReadMore() {
    if (std::optional<client::Tensors> rows = data_.NextRows(chunk_rows_)) {
      if (hold_out_) {
        Split(*rows, *hold_out_);
      } else {
        ready_.push_back({.data = *std::move(rows)});
      }
      return true;
    }
    if (hold_out_ && (hold_out_->taken() == 0 || hold_out_->taken() == hold_out_->rows())) {
      throw BadUsage("{} rows are too few for --validation-fraction {}", hold_out_->rows(),
                     train_.validation_fraction);
    }
    std::optional<client::Tensors> rows =
        validation_ ? validation_->NextRows(chunk_rows_) : std::nullopt;
    if (rows) ready_.push_back({.data = *rows, .validation = true});
    return rows.has_value();
  }

  void Split(const client::Tensors& tensors, HoldOut& hold_out) {
    const client::Names names = data_.NamesWithRows();
    const size_t count = names.empty() ? 0 : tensors.at(names[0]).shape()[0];
    std::vector<size_t> kept;
    std::vector<size_t> held;
    for (size_t row = 0; row < count; ++row) (hold_out.TakesNextRow() ? held : kept).push_back(row);
    if (!kept.empty()) ready_.push_back({.data = SelectRows(tensors, names, kept)});
    if (!held.empty())
      ready_.push_back({.data = SelectRows(tensors, names, held), .validation = true});
  }

  const TrainArguments& train_;
  DataSet data_;
  std::optional<DataSet> validation_;
  std::optional<HoldOut> hold_out_;
  int64_t chunk_rows_;
  std::deque<client::Chunk> ready_;
  int64_t chunks_ = 0;
};

Cell EpochCell(const std::vector<double>& scores, size_t epoch) {
  return epoch < scores.size() ? Cell(scores[epoch]) : Cell();
}

Report TrainReport(const client::TrainResult& result, bool with_history) {
  const client::History& history = result.history;
  const size_t published = result.best_epoch.value_or(std::ssize(history.losses) - 1);
  Report report{
      .facts = {{"version", result.version},
                {"parent", result.parent_version},
                {"steps", result.steps},
                {"loss", result.loss},
                {"validation_loss", EpochCell(history.validation_losses, published)},
                {"accuracy", EpochCell(history.validation_accuracies, published)},
                {"best_epoch", result.best_epoch ? Cell(*result.best_epoch + 1) : Cell()},
                {"repeated", result.repeated ? Cell(true) : Cell()},
                {"resumed_steps", result.resumed_steps > 0 ? Cell(result.resumed_steps) : Cell()}}};
  if (!with_history) return report;
  Table& table =
      report.tables.emplace_back("history", client::Names{"loss", "validation_loss", "accuracy"});
  for (size_t epoch = 0; epoch < history.losses.size(); ++epoch) {
    table.rows.push_back({history.losses[epoch], EpochCell(history.validation_losses, epoch),
                          EpochCell(history.validation_accuracies, epoch)});
  }
  return report;
}

}  // namespace

Report Train(const client::Client& server, const Arguments& arguments) {
  const client::GraphInfo graph = OrThrow(server.Describe(arguments.graph, "latest"));
  auto [options, target] = PlanTraining(arguments.train, graph);
  ChunkReader reader(arguments, graph, TrainingSlots(graph, target));
  if (arguments.train.mode == client::StreamMode::kOnline) options.guard.request_id.clear();

  ProgressDisplay display;
  options.progress = [&](const client::TrainProgress& progress) {
    if (!arguments.train.quiet) display.Update(progress);
    return true;
  };
  std::exception_ptr unreadable;  // From the thread that sends the chunks.
  const client::ChunkSource next = [&] -> absl::StatusOr<std::optional<client::Chunk>> {
    try {
      return reader.Next();
    } catch (...) {
      unreadable = std::current_exception();
      return absl::CancelledError();
    }
  };
  auto result = server.StreamTrain(graph.name, next, options, arguments.train.mode);
  display.Finish();
  if (unreadable) std::rethrow_exception(unreadable);
  return TrainReport(reader.data().Explained(std::move(result)), arguments.json);
}

}  // namespace gradwire::cli
