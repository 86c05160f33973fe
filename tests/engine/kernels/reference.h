// What each element-wise op and cast should give, worked out one element at a time.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/program/op.h"
#include "tests/engine/kernels/values.h"

namespace gradwire::cpu {

struct Expected {
  Real value;
  Real tolerance = 0;  // Absolute.
};

// A kernel of the SIMD target in use, with its reference.
struct Subject {
  // Fails the test, and returns false, unless `actual` is right for `operands`.
  bool Check(std::span<const Real> operands, Real actual) const;
  // Runs one row, with a list of values for each operand, and checks up to the first wrong result.
  std::vector<Real> RunAndCheck(const std::vector<std::vector<Real>>& operands) const;

  std::string name;
  TypedKernel kernel;
  std::function<Expected(std::span<const Real>)> reference;
};

Subject OpSubject(Op op, DType dtype);
Subject CastSubject(DType from, DType to);

// Every op for every dtype of its domain, and every cast.
std::vector<Subject> AllSubjects();

}  // namespace gradwire::cpu
