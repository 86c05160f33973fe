// Binary models, made by editing what a text model parses to.
#pragma once

#include <gtest/gtest.h>

#include "engine/onnx/import.h"
#include "onnx/defs/parser.h"
#include "tests/engine/onnx/harness.h"

namespace gradwire {

inline onnx::ModelProto ProtoOf(absl::string_view graph) {
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, ModelText(graph).c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

inline absl::StatusOr<Model> Import(const onnx::ModelProto& model) {
  return ImportOnnx(model.SerializeAsString());
}

}  // namespace gradwire
