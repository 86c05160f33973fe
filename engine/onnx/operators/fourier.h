// The discrete Fourier transform, as small matrix products: O(n log n) for every length.
#pragma once

#include <cstdint>

#include "engine/program/builder.h"

namespace gradwire {

struct Complex {
  Value real;
  Value imaginary;  // Absent for 0.
};

// Transforms each column of a matrix. The inverse is not divided by the length.
Complex FourierTransform(Complex columns, bool inverse);

// The matrix with rows of zeros added, or its last rows dropped.
Complex WithRows(Complex matrix, int64_t rows);

}  // namespace gradwire
