// NumPy's files: .npy holds one array, and .npz is a zip archive of those.
#pragma once

#include <string>

#include "client/cli/data/feed.h"

namespace gradwire::cli {

Contents OpenNpy(const std::string& path, const Slots& slots);
Contents OpenNpz(const std::string& path, const Slots& slots);

// A bfloat16 tensor, which NumPy lacks, is saved as float32.
std::string NpyBytes(const client::Tensor& tensor);
void SaveNpz(const std::string& path, const client::Tensors& tensors);

}  // namespace gradwire::cli
