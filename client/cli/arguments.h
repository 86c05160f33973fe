// The command line.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "client/cli/credentials.h"
#include "client/cli/data/data_set.h"
#include "client/cli/report.h"
#include "client/cli/train_arguments.h"
#include "gradwire/client.h"

namespace gradwire::cli {

// Each command reads the fields that its options set.
struct Arguments {
  using Command = Report (*)(const client::Client&, const Arguments&);

  Command command = nullptr;
  std::string server = "127.0.0.1:8500";
  CredentialArguments credentials;
  std::optional<double> timeout_seconds;
  bool json = false;

  std::string graph;
  client::VersionChoice version;
  std::string label;
  bool remove = false;
  std::string model_path;
  client::PutOptions put;
  bool external_data = false;
  client::DeviceChoice device;

  client::Names data;
  DataOptions data_options;
  std::string output_path;
  client::Names outputs;
  bool training = false;
  bool profile = false;
  client::GradientOptions gradient;
  std::string cotangent;
  client::Names tangents;
  TrainArguments train;
};

// Or else the code to exit with, once help or an error has been printed.
std::variant<Arguments, int> ParseArguments(int argc, char** argv);

}  // namespace gradwire::cli
