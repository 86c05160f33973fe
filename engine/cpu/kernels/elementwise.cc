#include "engine/cpu/kernels/elementwise.h"

#include <initializer_list>

#include "engine/cpu/kernels/elementwise_families.h"

namespace gradwire::cpu {

ElementwiseKernel FindElementwiseKernel(Op op, DType dtype) {
  for (const auto find :
       {FindDiscreteKernel, FindArithmeticKernel, FindMathKernel, FindActivationKernel}) {
    if (const ElementwiseKernel kernel = find(op, dtype)) return kernel;
  }
  return nullptr;
}

}  // namespace gradwire::cpu
