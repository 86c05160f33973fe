// Branches, loops and functions, which may be differentiated to any order.
//
// Their lambdas run while the graph is built, to record what the server will run. A lambda may use
// values from around it and call any of these in turn, but only its results may leave it. Each call
// has a form for one value and one for several. A condition is a bool with one element.
#pragma once

#include <functional>

#include "gradwire/ops.h"

namespace gradwire::client {

// Only the branch that is taken runs. The two give as many results, of the same dtypes.
Value IfCond(const Value& condition, const std::function<Value()>& if_true,
             const std::function<Value()>& if_false, Location where = Location::current());
Values IfCond(const Value& condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false, Location where = Location::current());

// while (condition(state)) state = body(state);
//
// The state keeps its dtypes, and may change its shapes.
Value WhileLoop(const std::function<Value(const Value&)>& condition,
                const std::function<Value(const Value&)>& body, const Value& initial,
                Location where = Location::current());
Values WhileLoop(const std::function<Value(const Values&)>& condition,
                 const std::function<Values(const Values&)>& body, const Values& initial,
                 Location where = Location::current());

// for (i = start; i < maximum && condition(i, state); ++i) state = body(i, state);
//
// The counter and its bounds are int64 scalars. `condition` may be nullptr.
Value LoopWithConditions(const Operand& start, const Operand& maximum,
                         const std::function<Value(const Value& i, const Value&)>& condition,
                         const std::function<Value(const Value& i, const Value&)>& body,
                         const Value& initial, Location where = Location::current());
Values LoopWithConditions(const Operand& start, const Operand& maximum,
                          const std::function<Value(const Value& i, const Values&)>& condition,
                          const std::function<Values(const Value& i, const Values&)>& body,
                          const Values& initial, Location where = Location::current());

// Calls `function` as a function of the model.
//
// `backward`, if given, replaces its derivative. It takes the arguments and a cotangent for each
// result, and returns one for each argument. Values that the two capture then count as constants,
// so pass as an argument whatever needs a gradient.
Value Invoke(const std::function<Value(const Value&)>& function, const Value& argument,
             const std::function<Value(const Value&, const Value& cotangent)>& backward = nullptr,
             Location where = Location::current());
Values Invoke(
    const std::function<Values(const Values&)>& function, const Values& arguments,
    const std::function<Values(const Values&, const Values& cotangents)>& backward = nullptr,
    Location where = Location::current());

}  // namespace gradwire::client
