// The rows of the table of operators. Each list is in the file that implements its operators.
#pragma once

#include <vector>

#include "engine/onnx/operator.h"

namespace gradwire {

std::vector<Operator> ActivationOperators();
std::vector<Operator> ArithmeticOperators();
std::vector<Operator> AttentionOperators();
std::vector<Operator> BatchNormalizationOperators();
std::vector<Operator> BitOperators();
std::vector<Operator> ClassicalOperators();
std::vector<Operator> ConvolutionOperators();
std::vector<Operator> CumulativeOperators();
std::vector<Operator> EinsumOperators();
std::vector<Operator> FlexAttentionOperators();
std::vector<Operator> IndexingOperators();
std::vector<Operator> LinearAlgebraOperators();
std::vector<Operator> LinearAttentionOperators();
std::vector<Operator> LogicOperators();
std::vector<Operator> LossOperators();
std::vector<Operator> NormalizationOperators();
std::vector<Operator> OptimizerOperators();
std::vector<Operator> OrderingOperators();
std::vector<Operator> PackingOperators();
std::vector<Operator> PaddingOperators();
std::vector<Operator> PoolingOperators();
std::vector<Operator> QuantizationOperators();
std::vector<Operator> RandomOperators();
std::vector<Operator> RearrangingOperators();
std::vector<Operator> RecurrentOperators();
std::vector<Operator> ReductionOperators();
std::vector<Operator> RegionOperators();
std::vector<Operator> ResizeOperators();
std::vector<Operator> SamplingOperators();
std::vector<Operator> ScatterOperators();
std::vector<Operator> SequenceOperators();
std::vector<Operator> ShapeOperators();
std::vector<Operator> SignalOperators();
std::vector<Operator> SuppressionOperators();
std::vector<Operator> TrigonometryOperators();
std::vector<Operator> ValueOperators();

}  // namespace gradwire
