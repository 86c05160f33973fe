// Finds a cube root by Newton's method, in a loop that runs until it converges, and has the server
// differentiate the loop twice.
//
//   gradwire-newton 127.0.0.1:8500
#include <cmath>
#include <exception>
#include <iostream>
#include <print>

#include "gradwire/client.h"
#include "gradwire/control.h"

namespace gw = gradwire::client;

namespace {

absl::StatusOr<std::string> BuildCubeRoot() {
  gw::GraphBuilder graph;
  const gw::Value a = graph.Input("a", gw::DType::kFloat64, {});
  const gw::Value root =
      gw::WhileLoop([&](const gw::Value& x) { return gw::Abs(x * x * x - a) > 1e-14 * gw::Abs(a); },
                    [&](const gw::Value& x) { return x - (x * x * x - a) / (3 * x * x); }, a);
  graph.Output("root", root, {});
  return graph.Build();
}

absl::Status Compare(const char* what, const gw::Tensor& computed, double exact) {
  const double value = computed.ToDoubles().front();
  std::println("{:18} {:16.12f} {:16.12f}", what, value, exact);
  if (std::abs(value - exact) <= 1e-10 * std::abs(exact)) return absl::OkStatus();
  return absl::InternalError(std::string(what) + " differs from its closed form");
}

absl::Status Run(const gw::Client& client, double a) {
  const absl::StatusOr<std::string> model = BuildCubeRoot();
  if (!model.ok()) return model.status();
  if (const auto put = client.Put("cube_root", *model); !put.ok()) return put.status();

  const gw::Tensors inputs = {{"a", gw::Tensor::Scalar(a)}};
  const auto first = client.Gradient("cube_root", inputs, {.wrt = {"a"}});
  if (!first.ok()) return first.status();
  const auto second = client.Gradient("cube_root", inputs,
                                      {.kind = gw::GradientKind::kDerivative, .wrt = {"a", "a"}});
  if (!second.ok()) return second.status();

  const double root = std::cbrt(a);
  std::println("a = {:<14g} {:>16} {:>16}", a, "Newton", "closed form");
  absl::Status status = Compare("cube root", first->value, root);
  status.Update(Compare("first derivative", first->gradients.at("a"), root / (3 * a)));
  status.Update(Compare("second derivative", second->tensor, -2 * root / (9 * a * a)));
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: gradwire-newton HOST:PORT\n";
    return 2;
  }
  const absl::Status status = Run(gw::Client(argv[1]), 10);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
