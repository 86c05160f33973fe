// The engine has no sequences. RewriteSequences follows each as a list of parts, which are tensors,
// and turns what reads it into these operators, which no file can name.
#pragma once

#include <cstdint>

#include "engine/onnx/operator.h"

namespace gradwire {

// Which elements of its sequence a tensor stands for.
enum class PartKind : uint8_t {
  kElement,  // Itself.
  kRows,     // Its rows. Without any, the rest of its type means nothing.
  kTrips,    // The rows of its rows.
  kPieces,   // What SplitToSequence makes of it. Only ever the first part.
};

// Each takes a position, the `split` of SplitToSequence, and then the parts. The first two may be
// left out. Its attributes are "kinds", and for pieces "split_axis" and "keepdims".
enum class SequenceReader : uint8_t {
  kAt,
  kLength,
  kConcat,  // With the attributes of ConcatFromSequence.
  // These give all the elements as rows, so those must be of one shape.
  kStack,   // With no elements, it has the type "dtype"[0].
  kInsert,  // After moving the last element to the position.
  kErase,   // Without the element at the position.
};
inline constexpr int kFirstPart = 2;

const Operator& OperatorFor(SequenceReader reader);

// Whether the operator is one that RewriteSequences must replace.
inline bool IsSequenceOperator(const Operator& op) {
  return op.read == nullptr && op.expand == nullptr && op.structure == Structure::kNone;
}

}  // namespace gradwire
