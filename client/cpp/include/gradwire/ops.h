// The operators of a graph. Element-wise ones broadcast as NumPy does, and their operands have one
// dtype. An axis or index may be negative, counting from the end.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "gradwire/builder.h"

namespace gradwire::client {

// A value, or a number, which takes the dtype of the value beside it. Being made implicitly at the
// call, it also carries the line to operators, which can have no default argument for one.
struct Operand {
  Operand(Value value, Location where = Location::current())
      : content(std::move(value)), where(where) {}
  Operand(std::floating_point auto number, Location where = Location::current())
      : content(static_cast<double>(number)), where(where) {}
  Operand(std::signed_integral auto number, Location where = Location::current())
      : content(static_cast<int64_t>(number)), where(where) {}
  Operand(std::unsigned_integral auto number, Location where = Location::current())
      : content(static_cast<uint64_t>(number)), where(where) {}

  std::variant<Value, double, int64_t, uint64_t> content;
  Location where;
};

// A shape: written out, as {2, 3}, or an int64 vector of the graph, as from ShapeOf.
struct Sizes {
  Sizes(std::initializer_list<int64_t> sizes) : content(Shape(sizes)) {}
  Sizes(Shape sizes) : content(std::move(sizes)) {}
  Sizes(Value sizes) : content(std::move(sizes)) {}

  std::variant<Value, Shape> content;
};

// ---- Element-wise ----

Value Add(const Operand& a, const Operand& b);
Value Sub(const Operand& a, const Operand& b);
Value Mul(const Operand& a, const Operand& b);
Value Div(const Operand& a, const Operand& b);
Value Pow(const Operand& base, const Operand& exponent);
// A tie shares the gradient evenly.
Value Min(const Operand& a, const Operand& b);
Value Max(const Operand& a, const Operand& b);
// Of one or more floating-point terms.
Value Add(const Values& terms, Location where = Location::current());

Value Neg(const Value& x, Location where = Location::current());
Value Exp(const Value& x, Location where = Location::current());
Value Log(const Value& x, Location where = Location::current());
Value Log1p(const Value& x, Location where = Location::current());
Value Sin(const Value& x, Location where = Location::current());
Value Cos(const Value& x, Location where = Location::current());
Value Tanh(const Value& x, Location where = Location::current());
Value Sigmoid(const Value& x, Location where = Location::current());
Value Reciprocal(const Value& x, Location where = Location::current());
Value Sqrt(const Value& x, Location where = Location::current());
Value Abs(const Value& x, Location where = Location::current());
Value Sign(const Value& x, Location where = Location::current());
Value Relu(const Value& x, Location where = Location::current());
Value Identity(const Value& x, Location where = Location::current());
Value Cast(const Value& x, DType dtype, Location where = Location::current());

// min(where(x > 0, x, leak * x) - sub, maxv)
Value GeneralRelu(const Operand& x, const Operand& leak = 0, const Operand& sub = 0,
                  const std::optional<Operand>& maxv = std::nullopt);
// x * sigmoid(beta * x)
Value Swish(const Operand& x, const Operand& beta = 1);

// As in Select(x >= y, a, b). The gradient ignores the operand not chosen, even if that is NaN.
Value Select(const Value& condition, const Operand& if_true, const Operand& if_false);

inline Value operator+(const Operand& a, const Operand& b) { return Add(a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return Sub(a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return Mul(a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return Div(a, b); }
inline Value& operator+=(Value& a, const Operand& b) { return a = Add({a, b.where}, b); }
inline Value& operator-=(Value& a, const Operand& b) { return a = Sub({a, b.where}, b); }
inline Value& operator*=(Value& a, const Operand& b) { return a = Mul({a, b.where}, b); }
inline Value& operator/=(Value& a, const Operand& b) { return a = Div({a, b.where}, b); }
Value operator-(const Operand& x);

// These give bools. Both sides of && and || are computed.
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);
Value operator==(const Operand& a, const Operand& b);
Value operator!=(const Operand& a, const Operand& b);
Value operator&&(const Operand& a, const Operand& b);
Value operator||(const Operand& a, const Operand& b);
Value operator!(const Operand& x);

// ---- Shapes ----

Value ShapeOf(const Value& x, Location where = Location::current());

// In the shape and dtype of x. `fill` is a number or a scalar, which may be differentiated for.
Value ZerosLike(const Value& x, Location where = Location::current());
Value OnesLike(const Value& x, Location where = Location::current());
Value FillLike(const Value& x, const Operand& fill);

// One size may be -1, for whatever is left.
Value Reshape(const Value& x, const Sizes& shape, Location where = Location::current());
// To one axis.
Value Flatten(const Value& x, Location where = Location::current());
// Of a tensor with one element.
Value AsScalar(const Value& x, Location where = Location::current());

// NumPy's take. A scalar index drops the axis.
Value Index(const Value& x, const Operand& indices, int64_t axis = 0);
// x[start:end:step] along one axis. A bound is a number or an int64 scalar.
Value Slice(const Value& x, const Operand& start, const Operand& end, int64_t axis = 0,
            int64_t step = 1);
Value Concat(const Values& parts, int64_t axis = 0, Location where = Location::current());

// Repeats x along new leading axes and those of size 1.
Value TileToShape(const Value& x, const Sizes& shape, Location where = Location::current());
// Repeats the whole of each axis as often as `repeats` says.
Value Tile(const Value& x, const Sizes& repeats, Location where = Location::current());

// ---- Reductions to a shape ----
// Each works over the axes along which TileToShape would repeat `shape` to give that of x.

Value SumToShape(const Value& x, const Sizes& shape, Location where = Location::current());
Value MaxToShape(const Value& x, const Sizes& shape, Location where = Location::current());
// In the shape of x: 1 at each maximum, 1/n at each of n that tie, and 0 elsewhere.
Value ArgMaxMask(const Value& x, const Sizes& shape, Location where = Location::current());
// In the shape of x, and such that SumToShape of it is all ones.
Value SoftmaxToShape(const Value& x, const Sizes& shape, Location where = Location::current());

// ---- Algebra ----

// `factor` has one element.
Value Scale(const Operand& factor, const Value& x);
// Scalars: the sum of all elements, of their squares, and of the products of as many with as many.
Value Sum(const Value& x, Location where = Location::current());
Value SquaredNorm(const Value& x, Location where = Location::current());
Value Dot(const Value& a, const Value& b, Location where = Location::current());
// The sum of a * b over the last axis only: an inner product for each row.
Value Inner(const Value& a, const Value& b, Location where = Location::current());

struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};
// NumPy's matmul. With a side transposed, both must be matrices.
Value MatMul(const Value& a, const Value& b, MatMulOptions options = {},
             Location where = Location::current());
// Without a permutation, it reverses the axes.
Value Transpose(const Value& x, const std::vector<int64_t>& permutation = {},
                Location where = Location::current());

// ---- Derivatives ----

// x, with a derivative of zero.
Value StopGradient(const Value& x, Location where = Location::current());

// The gradient of the sum of y, which may be differentiated in turn. Inside a lambda of control.h,
// y and x must be its own: its parameters or what it makes, if only by Identity.
Value Gradient(const Value& y, const Value& x, Location where = Location::current());
Values Gradients(const Value& y, const Values& xs, Location where = Location::current());

}  // namespace gradwire::client
