// The kinds of derivative, as ways to turn one function into another. They nest freely.
#pragma once

#include <functional>
#include <optional>

#include "engine/runtime/engine.h"
#include "engine/runtime/level.h"

namespace gradwire {

// A value and its derivatives of some order. At order 0, the one term is the value itself.
struct Jet {
  Var value;
  Vars terms;
};

using JetFunction = std::function<absl::StatusOr<Jet>(Level&, VarSpan variables)>;

// In all of these, `wrt` holds positions of variables, each at most once.

// From one term, its product with a cotangent for each of `wrt`. `cotangent` gives that for the
// term's type. If it has one axis more, it is many, and each result has that first axis too.
using CotangentFor = std::function<absl::StatusOr<Var>(Level&, const TensorType&)>;
JetFunction VjpOf(JetFunction function, Positions wrt, CotangentFor cotangent);

// From each term, its derivative along `tangents`, which go with `wrt` and are many in the same
// way.
JetFunction JvpOf(JetFunction function, Positions wrt, Vars tangents);

// From each term, a block for each of `wrt`, with the axes of the term and then those of the
// variable. Reverse mode takes only a function of one term.
JetFunction JacobianOf(JetFunction function, Positions wrt, JacobianMode mode);

// The function on each row of the `split` variables, which it sees as a batch of one. The value and
// the terms gain a first axis.
JetFunction PerExample(JetFunction function, Positions split);

}  // namespace gradwire
