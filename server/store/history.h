// The scores of a run's epochs, as the API and the store have them.
#pragma once

#include <deque>
#include <ranges>

#include "engine/train/trainer.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

v1::History ToHistory(const std::ranges::range auto& scores) {
  v1::History history;
  for (const auto& [loss, validation_loss, validation_accuracy] : scores) {
    history.add_losses(loss);
    if (validation_loss) history.add_validation_losses(*validation_loss);
    if (validation_accuracy) history.add_validation_accuracies(*validation_accuracy);
  }
  return history;
}

inline std::deque<EpochScore> ScoresOf(const v1::History& history) {
  std::deque<EpochScore> scores;
  for (int i = 0; i < history.losses_size(); ++i) {
    const auto of = [&](const auto& list) {
      return i < list.size() ? std::optional(list[i]) : std::nullopt;
    };
    scores.push_back(
        {history.losses(i), of(history.validation_losses()), of(history.validation_accuracies())});
  }
  return scores;
}

// Into a message with these three fields.
void SetScore(const EpochScore& score, auto& message) {
  message.set_loss(score.loss);
  if (score.validation_loss) message.set_validation_loss(*score.validation_loss);
  if (score.validation_accuracy) message.set_validation_accuracy(*score.validation_accuracy);
}

}  // namespace gradwire::server
