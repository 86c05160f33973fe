// Each command makes its calls and gives what is to be printed, or throws a Failure.
#pragma once

#include "client/cli/arguments.h"
#include "client/cli/report.h"
#include "gradwire/client.h"

namespace gradwire::cli {

// graph_commands.cc
Report Put(const client::Client& server, const Arguments& arguments);
Report List(const client::Client& server, const Arguments& arguments);
Report Describe(const client::Client& server, const Arguments& arguments);
Report Versions(const client::Client& server, const Arguments& arguments);
Report Label(const client::Client& server, const Arguments& arguments);
Report Device(const client::Client& server, const Arguments& arguments);
Report Rollback(const client::Client& server, const Arguments& arguments);
Report Export(const client::Client& server, const Arguments& arguments);
Report Delete(const client::Client& server, const Arguments& arguments);
Report Info(const client::Client& server, const Arguments& arguments);

// compute_commands.cc
Report Eval(const client::Client& server, const Arguments& arguments);
Report Grad(const client::Client& server, const Arguments& arguments);

// train_command.cc
Report Train(const client::Client& server, const Arguments& arguments);

}  // namespace gradwire::cli
