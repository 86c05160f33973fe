#include "engine/program/decompose.h"

#include "engine/program/ops.h"

namespace gradwire {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// The slope of x * Sigmoid(u), given u and x * du/dx.
Value GatedSlope(Value u, Value x_du) {
  const Value gate = Sigmoid(u);
  return gate + ZeroMul(x_du, gate * Sigmoid(-u));
}

Value GeluSlope(Value x) {
  const Value density = Exp(-0.5 * (x * x)) * (inv_sqrtpi / sqrt2);
  return 0.5 * Apply(Op::kErf, {x / sqrt2}) + 0.5 + ZeroMul(x, density);
}

// (1 + Tanh(u)) / 2 is Sigmoid(2 * u).
Value GeluTanhSlope(Value x) {
  const Value linear = 2 * kGeluTanhScale * x;
  const Value cubic = kGeluTanhCubic * linear * (x * x);
  return GatedSlope(linear + cubic, linear + 3 * cubic);
}

}  // namespace

Value Decompose(Op op, ValueSpan operands) {
  const auto& in = operands;
  const Value x = in[0];
  const auto uncapped = [&] { return Apply(Op::kLeakyRelu, {x, in[1]}) - in[2]; };
  switch (op) {
    case Op::kLeakyRelu:
      return Select(Less(0, x), x, in[1] * x);
    case Op::kLeakyReluSlope:
      return Select(Less(0, x), ScalarLike(x, 1), in[1]);
    case Op::kGeneralRelu:
      return Min(uncapped(), in[3]);
    case Op::kGeneralReluSlope:
      return ZeroMul(ShareOfMax(in[3], uncapped()), Apply(Op::kLeakyReluSlope, {x, in[1]}));
    case Op::kSigmoidSlope:
      return x * (1 - x);
    case Op::kTanhSlope:
      return 1 - x * x;
    case Op::kSwish:
      return ZeroMul(x, Sigmoid(in[1] * x));  // A plain product would fuse again.
    case Op::kSwishSlope:
      return GatedSlope(in[1] * x, in[1] * x);
    case Op::kGeluSlope:
      return GeluSlope(x);
    case Op::kGeluTanhSlope:
      return GeluTanhSlope(x);
    case Op::kMoment:
      return in[2] * x + in[3] * in[1];
    case Op::kSquareMoment:
      return in[2] * x + in[3] * (in[1] * in[1]);
    case Op::kAdamUpdate:
      return x - in[3] * in[1] / (Sqrt(in[2]) + in[4]);
    default:
      return {};
  }
}

}  // namespace gradwire
