// Changes to a flattened graph, at every depth. Each brings operators that no file can name.
#pragma once

#include "absl/status/status.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// Does away with sequences (see operators/sequences.h). A loop that only appends to one gets a scan
// output for it. Any other loop or branch carries its elements as the rows of one tensor.
absl::Status RewriteSequences(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget);

// Replaces each node whose operator has an `expand`.
absl::Status ExpandOperators(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget);

// Makes each Scan a Loop that gathers one element of each scan input a trip.
absl::Status RewriteScans(OnnxGraph& graph, UniqueNames& names, ExpansionBudget& budget);

// Makes each sparse tensor three dense ones (see engine/graph/sparse.h). A matrix product reads
// those, and any other use reads the dense tensor that they stand for.
absl::Status RewriteSparseTensors(OnnxGraph& graph, UniqueNames& names);

// A Slice needs its bounds known, so each new pair would compile a program. Where they come from a
// call's data, this makes it a gather, of which only the size must be known.
absl::Status RewriteRunTimeSlices(OnnxGraph& graph, UniqueNames& names);

}  // namespace gradwire
