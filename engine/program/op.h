// The primitives that Programs are made of.
#pragma once

#include <cstdint>
#include <utility>

#include "engine/program/layer_op.h"
#include "engine/program/window_op.h"

namespace gradwire {

// Element-wise primitives, as X(name, operand count, dtypes). Operands broadcast as in NumPy and
// share one dtype, but for Select's condition. Integer arithmetic wraps.
// clang-format off
#define GRADWIRE_ELEMENTWISE_OPS(X)                                                               \
  X(Cast, 1, kAny)              /* To an integer: truncates and saturates, and NaN gives 0. */    \
  X(Select, 3, kAny)            /* condition ? a : b */                                           \
  X(Equal, 2, kAny)                                                                               \
  X(Less, 2, kNumbers)                                                                            \
  X(LessEqual, 2, kNumbers)                                                                       \
  X(Not, 1, kBits)              /* These four work on each bit of an integer. */                  \
  X(And, 2, kBits)                                                                                \
  X(Or, 2, kBits)                                                                                 \
  X(Xor, 2, kBits)                                                                                \
  X(ShiftLeft, 2, kIntegers)    /* A count outside [0, bits) shifts every bit out. */             \
  X(ShiftRight, 2, kIntegers)   /* Likewise. It extends the sign. */                              \
  X(Hash, 2, kIntegers)         /* (key, counter): random bits, by SplitMix64. */                 \
  X(Neg, 1, kNumbers)                                                                             \
  X(Abs, 1, kNumbers)                                                                             \
  X(Sign, 1, kNumbers)          /* NaN for NaN. */                                                \
  X(Add, 2, kNumbers)                                                                             \
  X(Sub, 2, kNumbers)                                                                             \
  X(Mul, 2, kNumbers)                                                                             \
  X(Div, 2, kNumbers)           /* Integers truncate, and fail on a zero divisor. */              \
  X(Rem, 2, kNumbers)           /* Of a truncated quotient, and fails as Div does. */             \
  X(Min, 2, kNumbers)           /* NaN if either operand is. */                                   \
  X(Max, 2, kNumbers)                                                                             \
  X(ZeroMul, 2, kFloats)        /* a * b, but 0 if either is 0, even against infinity or NaN. */  \
  X(Floor, 1, kFloats)                                                                            \
  X(Round, 1, kFloats)          /* A tie goes to the even integer. */                             \
  X(Pow, 2, kFloats)                                                                              \
  X(Sqrt, 1, kFloats)                                                                             \
  X(Exp, 1, kFloats)                                                                              \
  X(Expm1, 1, kFloats)                                                                            \
  X(Log, 1, kFloats)                                                                              \
  X(Log1p, 1, kFloats)                                                                            \
  X(Erf, 1, kFloats)                                                                              \
  X(Sin, 1, kFloats)                                                                              \
  X(Cos, 1, kFloats)                                                                              \
  X(Atan, 1, kFloats)                                                                             \
  /* Activations. A slope is the derivative with respect to x. */                                 \
  X(Relu, 1, kFloats)           /* NaN for NaN. */                                                \
  X(LeakyRelu, 2, kFloats)      /* (x, leak): x > 0 ? x : leak * x */                             \
  X(LeakyReluSlope, 2, kFloats) /* (x, leak): x > 0 ? 1 : leak */                                 \
  X(GeneralRelu, 4, kFloats)    /* (x, leak, sub, maxv): Min(LeakyRelu(x, leak) - sub, maxv) */   \
  X(GeneralReluSlope, 4, kFloats) /* LeakyReluSlope, halved at maxv and 0 above it. */            \
  X(Sigmoid, 1, kFloats)                                                                          \
  X(SigmoidSlope, 1, kFloats)   /* Of the output y: y * (1 - y) */                                \
  X(Tanh, 1, kFloats)                                                                             \
  X(TanhSlope, 1, kFloats)      /* Of the output y: 1 - y * y */                                  \
  X(Softplus, 1, kFloats)                                                                         \
  X(Swish, 2, kFloats)          /* (x, beta): x * Sigmoid(beta * x) */                            \
  X(SwishSlope, 2, kFloats)                                                                       \
  X(Gelu, 1, kFloats)           /* x * (1 + Erf(x / sqrt(2))) / 2 */                              \
  X(GeluSlope, 1, kFloats)                                                                        \
  X(GeluTanh, 1, kFloats)       /* x * (1 + Tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2 */     \
  X(GeluTanhSlope, 1, kFloats)                                                                    \
  /* Optimiser updates. A moment that decays below the normal numbers becomes 0. */               \
  X(Moment, 4, kFloats)         /* (m, g, decay, gain): decay * m + gain * g */                   \
  X(SquareMoment, 4, kFloats)   /* (v, g, decay, gain): decay * v + gain * g * g */               \
  X(AdamUpdate, 5, kFloats)     /* (w, m, v, rate, eps): w - rate * m / (Sqrt(v) + eps) */

// The other primitives, with their operands and {attributes}.
#define GRADWIRE_STRUCTURED_OPS(X)                                                                \
  X(Input)            /* {position} */                                                            \
  X(Constant)                                                                                     \
  X(Override)         /* (value, others...): the value, with the derivative of its rule. */       \
  X(Reshape)                                                                                      \
  X(BitCast)          /* To a dtype of the same size. */                                          \
  X(Broadcast)                                                                                    \
  X(Transpose)        /* {permutation...} */                                                      \
  X(Slice)            /* {axis, start, step} */                                                   \
  X(Unslice)          /* {axis, start, step}: zeros, but for the operand at that slice. */        \
  X(Concat)           /* (parts...) {axis} */                                                     \
  X(Gather)           /* (data, int64 indices) {axis, leading axes that the two share} */         \
  X(ScatterAdd)       /* (updates, int64 indices) {likewise}: the adjoint of Gather. */           \
  X(ScatterMax)       /* (updates, int64 indices) {axis}: see ScatterMax in ops.h. */             \
  X(ReduceSum)        /* {first axis, axis count}: the reduced axes stay, with size 1. */         \
  X(ReduceMax)                                                                                    \
  X(ReduceMin)                                                                                    \
  X(ArgMax)           /* {axis, 1}: the first largest element, or the first NaN. */               \
  X(ArgSort)          /* {axis, descending}: see ArgSort in ops.h. */                             \
  X(MatMul)           /* (a, b) {transpose a, transpose b}: see MatMul in ops.h. */               \
  X(Softmax)          /* Over the last axis, as are the three below. */                           \
  X(LogSoftmax)                                                                                   \
  X(CrossEntropy)     /* (logits, int64 labels): -LogSoftmax(logits)[label] for each row. */      \
  X(CrossEntropySlope) /* (logits, int64 labels): Softmax(logits) - one_hot(labels) */

#define GRADWIRE_OPS(X) \
  GRADWIRE_ELEMENTWISE_OPS(X) GRADWIRE_STRUCTURED_OPS(X) GRADWIRE_WINDOW_OPS(X) GRADWIRE_LAYER_OPS(X)
// clang-format on

enum class Op : uint8_t {
#define GRADWIRE_ENUMERATOR(name, ...) k##name,
  GRADWIRE_OPS(GRADWIRE_ENUMERATOR)
#undef GRADWIRE_ENUMERATOR
};

// Windows and layers each have their rules and their kernels in files of their own.
enum class Family : uint8_t { kBasic, kWindow, kLayer };

constexpr Family FamilyOf(Op op) {
#define GRADWIRE_LISTED(name) Op::k##name,
  constexpr Op kWindows[] = {GRADWIRE_WINDOW_OPS(GRADWIRE_LISTED)};
  constexpr Op kLayers[] = {GRADWIRE_LAYER_OPS(GRADWIRE_LISTED)};
#undef GRADWIRE_LISTED
  if (op < kWindows[0]) return Family::kBasic;
  return op < kLayers[0] ? Family::kWindow : Family::kLayer;
}

const char* Name(Op op);

constexpr bool IsElementwise(Op op) { return op < Op::kInput; }

constexpr bool IsComparison(Op op) {
  return op == Op::kEqual || op == Op::kLess || op == Op::kLessEqual;
}

enum class Domain : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBits /* Integers and bools. */ };

struct ElementwiseSignature {
  int operands;
  Domain domain;
};

inline constexpr int kMaxElementwiseOperands = 5;

constexpr ElementwiseSignature SignatureOf(Op elementwise_op) {
  constexpr ElementwiseSignature kSignatures[] = {
#define GRADWIRE_SIGNATURE(name, operands, domain) {operands, Domain::domain},
      GRADWIRE_ELEMENTWISE_OPS(GRADWIRE_SIGNATURE)
#undef GRADWIRE_SIGNATURE
  };
  return kSignatures[std::to_underlying(elementwise_op)];
}

}  // namespace gradwire
