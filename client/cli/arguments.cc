#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <memory>

#include "client/cli/commands.h"
#include "client/cli/data/text.h"
#include "client/cli/option_kinds.h"

namespace gradwire::cli {
namespace {

constexpr char kOverview[] = R"(Examples:
  gradwire put iris iris.onnx
  gradwire train iris iris.csv --loss cross-entropy --epochs 50 --validation-fraction 0.2
  gradwire eval iris x=5.1,3.5,1.4,0.2
  gradwire train --help

Exit codes:
    0  success
    1  any failure not listed here, such as a call that the server refused
    2  a mistake in the command line
    3  a file cannot be read or written, or its data does not fit the graph
    4  no such graph, version, label or tensor
    5  the server cannot be reached, or --timeout passed
    6  a conflict with another update, or a request id that was used for something else
    7  the token is missing or not known, or its role does not allow the call
  130  interrupted)";

constexpr char kDataHelp[] = R"(DATA is any of:
  FILE           a .npz, .json or .csv file, whose arrays, keys or columns are matched by name
  NAME=FILE      one tensor, from one of those or from a .npy file
  NAME=NUMBERS   such as x=3, x=1,2,3 or 'x=[[1,2],[3,4]]'
The tensor x takes the column x, or the columns x0, x1 and so on, or those that --columns names.

)";

// Shows each option with the form of its value and nothing more.
class BriefFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string form = option->get_type_name();
    return option->get_type_size() == 0 ? "" : " " + form.substr(form.starts_with(':') ? 1 : 0);
  }
};

class CommandLine {
 public:
  explicit CommandLine(Arguments& arguments) : arguments_(arguments) {
    app_.footer(kOverview);
    app_.require_subcommand(0, 1)->fallthrough();
    app_.formatter(std::make_shared<BriefFormatter>())->get_formatter()->column_width(32);
    app_.failure_message([](const CLI::App*, const CLI::Error& error) {
      return std::format("gradwire: {}; see --help\n", Printable(error.what()));
    });
    app_.add_option("--server", arguments.server,
                    "By default $GRADWIRE_ADDRESS, or " + arguments.server)
        ->envname("GRADWIRE_ADDRESS")
        ->type_name("HOST:PORT");
    app_.add_option("--timeout", arguments.timeout_seconds, "How long each call may take")
        ->check(CLI::Range(1e-3, 1e9).description(""))
        ->type_name("SECONDS");
    app_.add_flag("--json", arguments.json, "Print JSON in place of tables");
    AddCredentials();
    AddGraphCommands();
    AddEval();
    AddGrad();
    AddTrain();
    AddVersionCommands();
    AddCommand("info", Info, "Show the server's build and limits", "  gradwire info");
  }

  // Gives an exit code if there is nothing to run.
  std::optional<int> Parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (arguments_.command == nullptr) throw CLI::RequiredError("A command");
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : std::to_underlying(ExitCode::kUsage);
    }
  }

 private:
  CLI::App& AddCommand(const char* name, Arguments::Command run, const char* help,
                       const char* examples) {
    return *app_.add_subcommand(name, help)
                ->footer(std::format(
                    "Examples:\n{}\n\nEvery command also takes the options in gradwire --help.",
                    examples))
                ->callback([this, run] { arguments_.command = run; });
  }

  CLI::App& AddGraphCommand(const char* name, Arguments::Command run, const char* help,
                            const char* examples) {
    CLI::App& command = AddCommand(name, run, help, examples);
    command.add_option("GRAPH", arguments_.graph, "The graph's name")->required()->type_name("");
    return command;
  }

  CLI::Option* AddVersion(CLI::App& command, const char* name, const char* help) {
    return command.add_option(name, arguments_.version.number, help)->check(AtLeast(1));
  }

  void AddVersionChoice(CLI::App& command) {
    CLI::Option* number =
        AddVersion(command, "--version", "By default the one labelled prod, or else the latest");
    command.add_option("--label", arguments_.version.label, "The version with this label")
        ->excludes(number);
  }

  void AddData(CLI::App& command) {
    command.footer(kDataHelp + command.get_footer());
    command.add_option("DATA", arguments_.data, "See below")->type_name("");
    command.option_defaults()->group("Tables");
    DataOptions& options = arguments_.data_options;
    AddRepeated(command, "--columns", options.columns, "NAME=A,B,C",
                "The columns of a tensor; A..C is a range");
    AddChoice(command, "--separator", options.csv.separator,
              {{",", ','}, {";", ';'}, {"|", '|'}, {"tab", '\t'}, {"space", ' '}},
              "By default found from the header");
    AddChoice(command, "--decimal", options.csv.decimal_mark, {{"point", '.'}, {"comma", ','}},
              "The decimal mark; by default found from the numbers");
    command.add_flag("--no-header", options.csv.no_header,
                     "Every row is data; columns are named 1, 2 and so on");
    command.option_defaults()->group("Options");
  }

  void AddComputeOptions(CLI::App& command) {
    AddVersionChoice(command);
    command.add_flag("--training", arguments_.training,
                     "Run Dropout and BatchNormalization as train does");
    command
        .add_option("-o,--output", arguments_.output_path,
                    "Save the tensors as .npy, .npz or .json")
        ->type_name("FILE")
        ->check([](const std::string& path) {
          const std::string extension = ExtensionOf(path);
          const bool known = extension == ".npy" || extension == ".npz" || extension == ".json";
          return std::string(known ? "" : "expected a .npy, .npz or .json file");
        });
    command.add_flag("--profile", arguments_.profile, "Print each node's time and memory instead")
        ->excludes("--output");
    AddData(command);
  }

  void AddCredentials() {
    CredentialArguments& to = arguments_.credentials;
    app_.add_option("--token-file", to.token_file,
                    "Holds just a token; by default $GRADWIRE_TOKEN is one")
        ->type_name("FILE");
    app_.add_flag("--tls", to.tls, "Use TLS, which the next three imply");
    const auto add_file = [&](const char* name, std::string& path, const char* variable,
                              const char* help) {
      return app_.add_option(name, path, std::format("{}; or ${}", help, variable))
          ->envname(variable)
          ->type_name("FILE");
    };
    add_file("--ca", to.ca_file, "GRADWIRE_CA", "Trust this authority, not the system's");
    CLI::Option* certificate =
        add_file("--cert", to.certificate_file, "GRADWIRE_CLIENT_CERT", "A client certificate");
    certificate->needs(
        add_file("--key", to.key_file, "GRADWIRE_CLIENT_KEY", "Its key")->needs(certificate));
  }

  void AddGraphCommands() {
    CLI::App& put = AddGraphCommand(
        "put", Put, "Upload a model as a graph's next version",
        "  gradwire put iris iris.onnx\n  gradwire put bert bert.onnx --expose embeddings");
    AddRepeated(put, "--expose", arguments_.put.exposed, "NAME",
                "Let a user's token name this tensor; may be repeated");
    put.add_option("FILE", arguments_.model_path, "A .onnx file, or ONNX's text as .onnxtxt")
        ->required()
        ->type_name("");
    AddCommand("list", List, "List the graphs", "  gradwire list --json");
    AddVersionChoice(AddGraphCommand("describe", Describe,
                                     "Show a graph's inputs, outputs and weights",
                                     "  gradwire describe iris"));
  }

  void AddVersionCommands() {
    AddGraphCommand("versions", Versions, "List a graph's versions", "  gradwire versions iris");

    CLI::App& label =
        AddGraphCommand("label", Label, "Point a label at a version, or remove it",
                        "  gradwire label iris prod 3\n  gradwire label iris prod --remove");
    label.add_option("LABEL", arguments_.label, "Calls that name no version get prod")
        ->required()
        ->type_name("");
    CLI::Option* labelled = AddVersion(label, "VERSION", "By default the latest");
    label.add_flag("--remove", arguments_.remove, "Remove the label")->excludes(labelled);

    CLI::App& rollback =
        AddGraphCommand("rollback", Rollback, "Publish a copy of an earlier version",
                        "  gradwire rollback iris\n  gradwire rollback iris 3");
    CLI::Option* earlier =
        AddVersion(rollback, "VERSION", "By default the one before the served version");
    rollback.add_option("--label", arguments_.version.label, "The version with this label")
        ->excludes(earlier);

    CLI::App& device =
        AddGraphCommand("device", Device, "Choose the device that a graph computes on",
                        "  gradwire device iris npu-sim\n  gradwire device iris");
    CLI::Option* chosen =
        device.add_option("DEVICE", arguments_.device.device, "By default the server's")
            ->type_name("");
    device
        .add_flag("--allow-float16", arguments_.device.allow_float16,
                  "Let it compute float32 in float16")
        ->needs(chosen);

    CLI::App& save = AddGraphCommand(
        "export", Export, "Save a version as ONNX, or its weights as .npz",
        "  gradwire export iris trained.onnx\n  gradwire export iris weights.npz --version 3");
    save.add_option("FILE", arguments_.model_path, "A .onnx or .npz file")
        ->required()
        ->type_name("");
    AddVersionChoice(save);
    save.add_flag("--external-data", arguments_.external_data,
                  "Put the model's weights in FILE.data");
    save.add_flag("--training", arguments_.training,
                  "Leave BatchNormalization and Dropout in training mode");

    AddVersion(AddGraphCommand("delete", Delete, "Delete a graph, or one of its versions",
                               "  gradwire delete iris 3\n  gradwire delete iris"),
               "VERSION", "By default the graph, with every version");
  }

  void AddEval() {
    CLI::App& eval = AddGraphCommand(
        "eval", Eval, "Compute a graph's outputs",
        "  gradwire eval iris x=5.1,3.5,1.4,0.2\n"
        "  gradwire eval iris flowers.csv --columns x=sepal_length..petal_width -o logits.npy");
    AddRepeated(eval, "--tensor", arguments_.outputs, "NAME",
                "Any tensor, in place of the outputs; may be repeated");
    AddComputeOptions(eval);
  }

  void AddGrad() {
    using enum client::GradientKind;
    CLI::App& grad = AddGraphCommand(
        "grad", Grad, "Compute a tensor and a derivative of it",
        "  gradwire grad quadratic x=1,2 y=3,4\n"
        "  gradwire grad quadratic point.json --kind jacobian --wrt x -o jacobian.npy\n"
        "  gradwire grad quadratic point.json --kind hvp --tangent x=1,0\n"
        "  gradwire grad quadratic point.json --kind mixed --wrt x,x,y");
    client::GradientOptions& options = arguments_.gradient;
    AddChoice(grad, "--kind", options.kind,
              {{"vjp", kVjp},
               {"per-example", kPerExample},
               {"jvp", kJvp},
               {"jacobian", kJacobian},
               {"hessian", kHessian},
               {"hvp", kHvp},
               {"mixed", kDerivative}},
              "By default vjp, the gradient");
    grad.add_option("--of", options.of, "By default the only output")->type_name("NAME");
    AddRepeated(grad, "--wrt", options.wrt, "NAME,...", "By default the floating-point inputs")
        ->delimiter(',');
    grad.add_option("--cotangent", arguments_.cotangent,
                    "For vjp, per-example and hvp; by default all ones")
        ->type_name("DATA");
    AddRepeated(grad, "--tangent", arguments_.tangents, "DATA", "For jvp and hvp; may be repeated");
    AddChoice(grad, "--mode", options.mode,
              {{"forward", client::Mode::kForward}, {"reverse", client::Mode::kReverse}},
              "For jacobian and hessian; by default the cheaper");
    AddComputeOptions(grad);
  }

  void AddTrain() {
    CLI::App& train = AddGraphCommand(
        "train", Train, "Train the latest version into a new one",
        "  gradwire train iris iris.csv --loss cross-entropy --target species --epochs 50\n"
        "  gradwire train net x=x.npy target=y.npy --loss mse --batch-size 64 --epochs 100 \\\n"
        "      --optimizer adamw --lr 3e-4 --schedule cosine --validation-fraction 0.1 --patience "
        "5");
    AddTrainOptions(train, arguments_.train);
    AddData(train);
  }

  Arguments& arguments_;
  CLI::App app_{"Evaluates, differentiates and trains ONNX models on a Gradwire server.",
                "gradwire"};
};

}  // namespace

std::variant<Arguments, int> ParseArguments(int argc, char** argv) {
  Arguments arguments;
  if (const std::optional<int> code = CommandLine(arguments).Parse(argc, argv)) return *code;
  return arguments;
}

}  // namespace gradwire::cli
