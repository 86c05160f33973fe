#include "client/cli/train_arguments.h"

#include "client/cli/option_kinds.h"

namespace gradwire::cli {
namespace {

// See TrainArguments::settings.
void AddSetting(CLI::App& train, TrainArguments& to, const char* name, const char* help) {
  train
      .add_option_function<double>(
          name, [&to, name](double number) { to.settings[name] = {number}; }, help)
      ->type_name("NUMBER");
}

void AddListSetting(CLI::App& train, TrainArguments& to, const char* name, const char* help) {
  train
      .add_option_function<std::vector<double>>(
          name, [&to, name](const std::vector<double>& numbers) { to.settings[name] = numbers; },
          help)
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("NUMBER,...");
}

void AddFlagSetting(CLI::App& train, TrainArguments& to, const char* name, const char* help) {
  train.add_flag_callback(name, [&to, name] { to.settings[name] = {}; }, help);
}

void AddLossOptions(CLI::App& train, TrainArguments& to) {
  train.option_defaults()->group("Loss");
  CLI::Option* loss =
      train.add_option("--loss", to.loss, "What to minimise")
          ->check(CLI::IsMember({"mse", "l1", "huber", "cross-entropy", "binary-cross-entropy"}))
          ->type_name("");
  train.add_option("--loss-tensor", to.loss_tensor, "Or a loss that the graph computes")
      ->excludes(loss)
      ->type_name("NAME");
  train
      .add_option("--prediction", to.prediction,
                  "The prediction or logits; by default the only output")
      ->needs(loss)
      ->type_name("NAME");
  train
      .add_option("--target", to.target,
                  "Its name in DATA: label for a cross-entropy, or else target")
      ->needs(loss)
      ->type_name("NAME");
  AddSetting(train, to, "--huber-delta", "huber: by default 1");
  AddListSetting(train, to, "--positive-weights",
                 "binary-cross-entropy: what a positive example counts for");
  AddListSetting(train, to, "--class-weights", "cross-entropy: one for each class");
  AddSetting(train, to, "--ignored-label", "cross-entropy: a class that counts for nothing");
  AddSetting(train, to, "--smoothing", "cross-entropy: from 0 to 1");
  AddSetting(train, to, "--class-axis", "cross-entropy: by default the last");
}

void AddOptimizerOptions(CLI::App& train, TrainArguments& to) {
  train.option_defaults()->group("Optimiser, with PyTorch's defaults");
  train.add_option("--optimizer", to.optimizer, "By default adam")
      ->check(CLI::IsMember({"adam", "adamw", "sgd", "rmsprop", "adagrad"}))
      ->type_name("");
  AddSetting(train, to, "--lr", "The learning rate: 0.001, or for rmsprop and adagrad 0.01");
  AddSetting(train, to, "--weight-decay", "By default 0, or for adamw 0.01");
  AddSetting(train, to, "--beta1", "adam, adamw");
  AddSetting(train, to, "--beta2", "adam, adamw");
  AddSetting(train, to, "--epsilon", "All but sgd");
  AddSetting(train, to, "--momentum", "sgd, rmsprop");
  AddFlagSetting(train, to, "--nesterov", "sgd");
  AddSetting(train, to, "--alpha", "rmsprop");
  AddFlagSetting(train, to, "--centered", "rmsprop");
  AddSetting(train, to, "--lr-decay", "adagrad");
  train
      .add_option("--clip-value", to.options.clipping.value,
                  "The most for each element of the gradients")
      ->type_name("NUMBER");
  train.add_option("--clip-norm", to.options.clipping.norm, "The most for their norm")
      ->type_name("NUMBER");

  train.option_defaults()->group("Schedule");
  train.add_option("--schedule", to.schedule, "By default constant")
      ->check(CLI::IsMember({"constant", "cosine", "step"}))
      ->type_name("");
  train.add_option("--warmup-steps", to.options.schedule.warmup_steps,
                   "Steps over which the rate first rises");
  AddSetting(train, to, "--total-steps",
             "cosine: where the rate reaches 0; by default the last step");
  AddSetting(train, to, "--step-every", "step: the steps between changes");
  AddSetting(train, to, "--step-factor", "step: by default 0.1");
  train.add_flag("--cumulative", to.options.schedule.cumulative, "Count steps from the upload");
}

void AddRunOptions(CLI::App& train, TrainArguments& to) {
  using enum client::StreamMode;
  client::TrainOptions& options = to.options;
  train.option_defaults()->group("Weights");
  AddRepeated(train, "--trainable", options.trainable, "PATTERN",
              "Train only these; may be repeated");
  AddRepeated(train, "--frozen", options.frozen, "PATTERN",
              "Leave these as they are; may be repeated");
  AddRepeated(train, "--tie", to.ties, "LEADER=FOLLOWER",
              "Train two weights as one; may be repeated");
  train.add_flag("--inference-mode", options.inference_mode,
                 "Run Dropout and BatchNormalization as eval does");

  train.option_defaults()->group("Validation");
  CLI::Option* files = AddRepeated(train, "--validation", to.validation, "DATA",
                                   "Rows to score after each epoch; may be repeated");
  train
      .add_option("--validation-fraction", to.validation_fraction, "Or hold out this share of DATA")
      ->check(CLI::Range(0.0, 1.0).description(""))
      ->excludes(files)
      ->type_name("NUMBER");
  AddSetting(train, to, "--patience", "Stop after so many epochs with no gain, and keep the best");
  AddSetting(train, to, "--min-delta", "The least fall in the loss that is a gain");

  train.option_defaults()->group("Run");
  train.add_option("--epochs", options.epochs, "By default 1")->check(AtLeast(1));
  train.add_option("--batch-size", options.batch_size, "By default all rows")->check(AtLeast(0));
  train.add_option("--accumulate", options.accumulate, "The batches in one step")
      ->check(AtLeast(1));
  train.add_flag_callback(
      "--no-shuffle", [&options] { options.shuffle = false; }, "Take the rows in order");
  train.add_option("--seed", options.seed, "Decides shuffles, random draws and held-out rows");
  AddChoice(train, "--stream", to.mode,
            {{"gather", kGather}, {"each-chunk", kEachChunk}, {"online", kOnline}},
            "By default gather, which trains on all chunks as one data set");
  train.add_option("--chunk-rows", to.chunk_rows, "By default about 1 MiB's worth")
      ->check(AtLeast(1));
  train.add_option("--request-id", options.guard.request_id,
                   "Makes a repeat of this command apply once");
  train
      .add_option("--expected-version", options.guard.expected_version,
                  "Fail unless this is the latest")
      ->check(AtLeast(1));
  train.add_flag("-q,--quiet", to.quiet, "Show no progress");
}

}  // namespace

void AddTrainOptions(CLI::App& train, TrainArguments& to) {
  AddLossOptions(train, to);
  AddOptimizerOptions(train, to);
  AddRunOptions(train, to);
}

}  // namespace gradwire::cli
