#include "client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <iostream>
#include <numeric>
#include <utility>

namespace gradwire::cli {
namespace {

constexpr std::string_view kLevels[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr size_t kMostSums = 256;
constexpr int64_t kWidestGraphic = 24;

int64_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Bar(const client::TrainProgress& progress, int64_t width) {
  const int64_t filled = width * progress.steps / std::max<int64_t>(progress.total_steps, 1);
  std::string bar;
  for (int64_t i = 0; i < width; ++i) bar += i < filled ? "█" : "░";
  return bar;
}

}  // namespace

ProgressDisplay::ProgressDisplay() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressDisplay::Finish() {
  if (!latest_shown_) Show();
  if (on_terminal_ && reports_ > 0) std::cerr << '\n';
}

void ProgressDisplay::Update(const client::TrainProgress& progress) {
  const client::TrainProgress before = std::exchange(latest_, progress);
  if (!progress.validation_loss) {  // Scores stay up until the next epoch's.
    latest_.validation_loss = before.validation_loss;
    latest_.validation_accuracy = before.validation_accuracy;
  }
  latest_shown_ = false;

  if (reports_ % reports_per_sum_ == 0 && loss_sums_.size() == kMostSums) {
    for (size_t i = 0; i < kMostSums / 2; ++i)
      loss_sums_[i] = loss_sums_[2 * i] + loss_sums_[2 * i + 1];
    loss_sums_.resize(kMostSums / 2);
    reports_per_sum_ *= 2;
  }
  if (reports_++ % reports_per_sum_ == 0) loss_sums_.push_back(0);
  loss_sums_.back() += progress.loss;

  if (std::chrono::steady_clock::now() >= next_show_) Show();
}

void ProgressDisplay::Show() {
  latest_shown_ = true;
  next_show_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(on_terminal_ ? 50 : 1000);
  const std::string scores = Scores();
  if (!on_terminal_) {
    std::cerr << scores + '\n';
    return;
  }
  // A line that wrapped could not be redrawn.
  const int64_t room = TerminalWidth() - 1;
  const int64_t width = std::min(kWidestGraphic, (room - std::ssize(scores)) / 2 - 1);
  const std::string line = width > 0
                               ? std::format("{} {} {}", Bar(latest_, width), scores, Curve(width))
                               : scores.substr(0, room);
  std::cerr << "\r" + line + "\x1b[K";
}

std::string ProgressDisplay::Scores() const {
  std::string text = std::format("epoch {} step {}/{} loss {:#.4g}", latest_.epoch + 1,
                                 latest_.steps, latest_.total_steps, latest_.loss);
  if (latest_.validation_loss) text += std::format(" val {:#.4g}", *latest_.validation_loss);
  if (latest_.validation_accuracy)
    text += std::format(" acc {:.1f}%", 100 * *latest_.validation_accuracy);
  return text;
}

std::string ProgressDisplay::Curve(size_t width) const {
  const auto sums = static_cast<size_t>(reports_ / reports_per_sum_);  // The complete ones.
  std::vector<double> means(std::min(width, sums));
  for (size_t i = 0; i < means.size(); ++i) {
    const size_t first = i * sums / means.size();
    const size_t end = (i + 1) * sums / means.size();
    means[i] = std::reduce(loss_sums_.begin() + first, loss_sums_.begin() + end) /
               static_cast<double>(end - first);
  }
  const auto [low, high] = std::ranges::minmax(means);
  std::string curve;
  for (const double mean : means) {
    const double height = (mean - low) / (high - low);
    curve += kLevels[std::isfinite(height) ? std::lround(height * (std::size(kLevels) - 1)) : 0];
  }
  return curve;
}

}  // namespace gradwire::cli
