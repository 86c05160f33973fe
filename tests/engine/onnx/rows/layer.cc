#include <cmath>
#include <iterator>
#include <numbers>

#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {
namespace {

using enum DType;
using std::pow, std::sqrt, std::tanh, std::numbers::ln2;

// clang-format off
std::vector<OperatorRow> NormalizationRows() {
  const double inverse_deviation = 1 / sqrt(1 + double{1e-5F});
  // With an epsilon of 1, these become [-1, -1, -1, 3] / 2 and [-3, 1, 1, 1] / 2.
  const Numbers rows = {0, 0, 0, 4, 1, 5, 5, 5};
  const Numbers scaled_by_row = {0, 0, 0, 4, -5.5, 0.5, 0.5, 0.5};
  const double unit = 1 / (1 + double{1e-9F});
  return {
    {"LayerNormalization<epsilon = 1.0>(a, b, c)", {Floats({2, 4}, rows), Floats({1, 2, 3, 4}), Float(1)},
     {Floats({2, 4}, {0.5, 0, -0.5, 7, -0.5, 2, 2.5, 3})}},
    {"LayerNormalization<axis = 0>(a, b)", {Floats({2, 1}, {1, 3}), Float(1)},
     {Floats({2, 1}, {-inverse_deviation, inverse_deviation}), {kFloat32, {1, 1}, {2}}, {kFloat32, {1, 1}, {inverse_deviation}}}},
    {"RMSNormalization<epsilon = 3.5>(a, b)", {Floats({1, 2}, {3, -4}), Floats({1, 2})}, {Floats({1, 2}, {0.75, -2})}, 23},
    {"InstanceNormalization<epsilon = 1.0>(a, b, c)", {Floats({1, 2, 2, 2}, rows), Floats({2, 3}), Floats({1, -1})},
     {Floats({1, 2, 2, 2}, scaled_by_row)}},
    {"GroupNormalization<num_groups = 2, epsilon = 1.0>(a, b, c)", {Floats({1, 4, 2}, rows), Floats({2, 3}), Floats({1, -1})},
     {Floats({1, 4, 2}, scaled_by_row)}, 18},
    {"GroupNormalization<num_groups = 1, epsilon = 1.0>(a, b, c)", {Floats({1, 2, 2}, {0, 0, 0, 4}), Floats({2, 4}), Floats({1, 0})},
     {Floats({1, 2, 2}, {0, 0, -2, 6})}},
    {"LpNormalization(a)", {Floats({3, -4})}, {Floats({0.6, -0.8})}},
    {"LpNormalization<p = 1, axis = 0>(a)", {Floats({2, 2}, {1, -2, 3, 6})}, {Floats({2, 2}, {0.25, -0.25, 0.75, 0.75})}},
    {"MeanVarianceNormalization<axes = [0]>(a)", {Floats({1, 3})}, {Floats({-unit, unit})}},
    {"LRN<size = 2, alpha = 2.0>(a)", {Floats({1, 3, 1}, {1, 2, 3})},
     {Floats({1, 3, 1}, {1 / pow(6, 0.75), 2 / pow(14, 0.75), 3 / pow(10, 0.75)})}},
  };
}

std::vector<OperatorRow> AttentionRows() {
  const auto head = [](const Numbers& elements) { return Floats({1, 1, std::ssize(elements), 1}, elements); };
  // For a query of 1, the weights are 1/3 and 2/3. For one of 2, they are 1/5 and 4/5.
  const Literal keys = head({0, ln2});
  const Literal values = head({1, 2.5});
  const Literal queries = head({1, 2});
  const double capped = 2 * tanh(ln2 / 2);
  const Literal token = Floats({1, 2, 1}, {1, 2});
  return {
    {"Attention(a, b, c)", {queries, keys, values}, {head({2, 2.2})}, 23},
    {"Attention<is_causal = 1>(a, b, c)", {queries, keys, values}, {head({1, 2.2})}, 23},
    {"Attention<left_window_size = 0>(a, b, c)", {queries, keys, values}, {head({2, 2.5})}, 25},
    {"Attention<q_num_heads = 2, kv_num_heads = 1, scale = 2.0>(a, b, c)",
     {Floats({1, 1, 2}, {0.5, 1}), Floats({1, 2, 1}, keys.elements), Floats({1, 2, 1}, values.elements)},
     {Floats({1, 1, 2}, {2, 2.2})}, 23},
    {"Attention<qk_matmul_output_mode = 3>(a, b, c, d)", {queries, keys, values, {kBool, {2, 2}, {0, 0, 1, 1}}},
     {head({0, 2.2}), keys, values, Floats({1, 1, 2, 2}, {0, 0, 0.2, 0.8})}, 23},
    {"Attention<is_causal = 1, softcap = 2.0>(a, b, c, d, e, f)",
     {head({1}), head({ln2}), head({2.5}), Floats({0, 1}), head({0}), head({1})},
     {head({1 + 1.5 * Logistic(capped + 1)}), keys, values}, 23},
    {"ai.onnx.preview.FlexAttention<score_mod = g (float s) => (float t) { t = Add(s, s) }>(a, b, c)",
     {head({0.5, 1}), keys, values}, {head({2, 2.2})}},
    {"RotaryEmbedding(a, b, c, d)",
     {Floats({1, 1, 1, 2}, {1, 2}), Floats({2, 1}, {1, 0.5}), Floats({2, 1}, {0, 2}), Ints({1, 1}, {1})},
     {Floats({1, 1, 1, 2}, {-3.5, 3})}, 23},
    {"RotaryEmbedding<interleaved = 1, num_heads = 1, rotary_embedding_dim = 4>(a, b, c)",
     {Counting({1, 1, 5}), Floats({1, 1, 2}, {0, 2}), Floats({1, 1, 2}, {1, 0})},
     {Floats({1, 1, 5}, {-2, 1, 6, 8, 5})}, 23},
    {"LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = \"linear\">(a, b, c)", {token, token, token},
     {Floats({1, 2, 1}, {1, 10}), head({5})}, 27},
    // The state is halved to 2, and then moves half of the way to the value.
    {"LinearAttention<q_num_heads = 1, kv_num_heads = 1>(a, b, c, d, e, f)",
     {Floats({1, 1, 1}, {2}), Floats({1, 1, 1}, {1}), Floats({1, 1, 1}, {3}), head({4}), Floats({1, 1, 1}, {-ln2}), Floats({1, 1, 1}, {0.5})},
     {Floats({1, 1, 1}, {5}), head({2.5})}, 27},
  };
}

// One step of layers with one unit, from the weights that RecurrentRows gives them.
double RnnStep(double x, double h) { return tanh(0.5 * x - h + 0.25); }

double GruStep(double x, double h, bool linear_before_reset) {
  const double update = Logistic(0.5 * x + 0.25 * h);
  const double reset = Logistic(-x + 0.5 * h + 0.25);
  const double remembered = linear_before_reset ? reset * (0.5 - h) : 0.5 - reset * h;
  return (1 - update) * tanh(0.75 * x + remembered) + update * h;
}

std::pair<double, double> LstmStep(double x, double h, double c) {
  const double next = Logistic(0.75 * x - h) * c + Logistic(0.5 * x + 0.25 * h) * tanh(x + 0.5 * h);
  return {Logistic(-x + 0.5 * h) * tanh(next), next};
}

std::vector<OperatorRow> RecurrentRows() {
  const auto column = [](const Numbers& elements) { return Floats({1, std::ssize(elements), 1}, elements); };
  const auto steps = [](const Numbers& elements) { return Floats({std::ssize(elements), 1, 1, 1}, elements); };
  const Literal x = Floats({2, 1, 1}, {1, -0.5});
  const double rnn[] = {RnnStep(1, 0), RnnStep(-0.5, RnnStep(1, 0)), RnnStep(1, RnnStep(-0.5, 0)), RnnStep(-0.5, 0)};
  const auto gru = [&](bool linear) {
    const double first = GruStep(1, 0, linear);
    return OperatorRow{linear ? "GRU<linear_before_reset = 1>(a, b, c, d)" : "GRU(a, b, c, d)",
        {x, column({0.5, -1, 0.75}), column({0.25, 0.5, -1}), Floats({1, 6}, {0, 0.25, 0, 0, 0, 0.5})},
        {steps({first, GruStep(-0.5, first, linear)})}};
  };
  const Literal w = column({0.5, -1, 0.75, 1});
  const Literal r = column({0.25, 0.5, -1, 0.5});
  const auto [h1, c1] = LstmStep(1, 0, 0);
  const auto [h2, c2] = LstmStep(-0.5, h1, c1);
  // From x = 1, h = 0 and c = 2, with the input to the cell's gate clipped from 1.
  const double input = Logistic(0.5 - 0.125 * 2);
  const double coupled = (1 - input) * 2 + input * tanh(0.875);
  return {
    {"RNN<direction = \"bidirectional\", hidden_size = 1>(a, b, c, d)",
     {x, Floats({2, 1, 1}, {0.5, 0.5}), Floats({2, 1, 1}, {-1, -1}), Floats({2, 2}, {0.25, 0, -0.25, 0.5})},
     {Floats({2, 2, 1, 1}, {rnn[0], rnn[2], rnn[1], rnn[3]}), Floats({2, 1, 1}, {rnn[1], rnn[2]})}},
    {"RNN<direction = \"reverse\", layout = 1>(a, b, c, d, e)",
     {Floats({2, 2, 1}, {1, -0.5, 1, 7}), column({0.5}), column({-1}), Floats({1, 2}, {0.25, 0}), Typed(kInt32, {2, 1})},
     {Floats({2, 2, 1, 1}, {rnn[2], rnn[3], rnn[0], 0}), Floats({2, 1, 1}, {rnn[2], rnn[0]})}},
    {"RNN<activations = [\"LeakyRelu\"], activation_alpha = [0.25]>(a, b, c)", {x, column({2}), column({-1})}, {steps({2, -0.75})}},
    gru(false),
    gru(true),
    {"LSTM(a, b, c)", {x, w, r}, {steps({h1, h2}), column({h2}), column({c2})}},
    {"LSTM<clip = 0.875, input_forget = 1>(a, b, c, , , , d, e)", {column({1}), w, r, column({2}), Floats({1, 3}, {-0.125, 0.5, 1})},
     {steps({Logistic(-1 + 0.5 * coupled) * tanh(coupled)})}},
  };
}
// clang-format on

}  // namespace

std::vector<OperatorRow> LayerRows() {
  std::vector<OperatorRow> rows;
  for (const auto part : {NormalizationRows, AttentionRows, RecurrentRows}) {
    std::ranges::move(part(), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace gradwire
