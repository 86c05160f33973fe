#include "tests/engine/onnx/rows/general.h"

namespace gradwire {

std::vector<OperatorRow> IndexingRows() {
  using enum DType;
  const Literal three = Floats({1, 2, 3});
  const Literal repeated = Ints({2, 0, -1, 2});
  const Literal updates = Floats({4, -5, 0.5, -2});
  const Literal mixed = Floats({2, 3}, {1, -2, 3, 5, 4, 0.5});
  const Literal depth = Floats({1, 8, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Literal by_block = Floats({1, 2, 2, 2}, {1, 3, 5, 7, 2, 4, 6, 8});
  const Literal by_channel = Counting({1, 2, 2, 2});
  const auto scatter = [](const std::string& reduction) {
    return "ScatterElements<reduction = \"" + reduction + "\">(a, b, c)";
  };
  const auto pad = [](const std::string& mode) { return "Pad<mode = \"" + mode + "\">(a, b)"; };

  // clang-format off
  return {
    {"GatherND(a, b)", {mixed, Ints({3, 2}, {1, -1, 0, 0, 0, 0})}, {Floats({0.5, 1, 1})}},
    {"GatherND(a, b)", {mixed, Ints({1, 1}, {1})}, {Floats({1, 3}, {5, 4, 0.5})}},
    {"GatherND<batch_dims = 1>(a, b)", {mixed, Ints({2, 2, 1}, {2, 0, 1, 1})}, {Floats({2, 2}, {3, 1, 4, 4})}},
    {"OneHot(a, b, c)", {Ints({-1, 0, 5}), Ints({}, {2}), Floats({3, 7})}, {Floats({3, 2}, {3, 7, 7, 3, 3, 3})}},
    {"OneHot<axis = 0>(a, b, c)", {Ints({-1, 1}), Ints({2}), Ints({0, 1})}, {Ints({2, 2}, {0, 0, 0, 1})}, 9},

    {"Scatter<axis = 1>(a, b, c)", {mixed, Ints({1, 2}, {2, 0}), Floats({1, 2}, {8, 9})}, {Floats({2, 3}, {9, -2, 8, 5, 4, 0.5})}, 9},
    {scatter("none"), {three, repeated, updates}, {Floats({-5, 2, -2})}},
    {scatter("add"), {three, repeated, updates}, {Floats({-4, 2, 5.5})}},
    {scatter("mul"), {three, repeated, updates}, {Floats({-5, 2, -12})}},
    {scatter("mul"), {three, repeated, Floats({0, 0, 2, 3})}, {Floats({0, 2, 0})}},
    {scatter("max"), {three, repeated, updates}, {Floats({1, 2, 4})}},
    {scatter("max"), {three, Ints({1, 1, 1}), Floats({2, 2, 2})}, {three}, 21, {1, 0.25, 1}},
    {scatter("min"), {three, repeated, updates}, {Floats({-5, 2, -2})}},
    {scatter("min"), {Typed(kUint8, {1, 2, 3}), repeated, Typed(kUint8, {0, 200, 9, 9})}, {Typed(kUint8, {1, 2, 0})}},
    {scatter("mean"), {three, repeated, updates}, {Floats({-2, 2, 1.375})}},
    {scatter("add"), {Ints({1, 2, 3}), repeated, Ints({1, 2, 3, 4})}, {Ints({3, 2, 11})}},
    {scatter("add"), {Bools({0, 0, 1}), repeated, Bools({1, 1, 1, 0})}, {Bools({1, 0, 1})}},
    {scatter("none"), {three, Ints({0}, {}), Floats({0}, {})}, {three}},
    {"ScatterND(a, b, c)", {mixed, Ints({1, 1}, {-1}), Floats({1, 3}, {7, 8, 9})}, {Floats({2, 3}, {1, -2, 3, 7, 8, 9})}},
    {R"(ScatterND<reduction = "max">(a, b, c))", {mixed, Ints({2, 1}, {0, 0}), Floats({2, 3}, {2, -3, 0, 0, -1, 0.5})}, {Floats({2, 3}, {2, -1, 3, 5, 4, 0.5})}},
    {R"(ScatterND<reduction = "add">(a, b, c))", {mixed, Ints({2, 2}, {0, 1, 0, 1}), Floats({3, 4})}, {Floats({2, 3}, {1, 5, 3, 5, 4, 0.5})}},
    {"TensorScatter<axis = 1>(a, b, c)", {mixed, Floats({2, 1}, {8, 9}), Ints({2, 0})}, {Floats({2, 3}, {1, -2, 8, 9, 4, 0.5})}},
    {R"(TensorScatter<mode = "circular">(a, b, c))", {Counting({1, 3, 1}), Floats({1, 2, 1}, {8, 9}), Ints({5})}, {Floats({1, 3, 1}, {9, 2, 8})}},

    {"Pad(a, b, c)", {three, Ints({2, -1}), Float(9)}, {Floats({9, 9, 1, 2})}},
    {"Pad(a, b, , c)", {Counting({2, 1}), Ints({0, 1}), Ints({-1})}, {Floats({2, 2}, {1, 0, 2, 0})}},
    {"Pad<pads = [1, 0], value = 0.5>(a)", {three}, {Floats({0.5, 1, 2, 3})}, 9},
    {pad("edge"), {three, Ints({2, 1})}, {Floats({1, 1, 1, 2, 3, 3})}},
    {pad("reflect"), {three, Ints({4, 1})}, {Floats({1, 2, 3, 2, 1, 2, 3, 2})}},
    {pad("wrap"), {three, Ints({4, 1})}, {Floats({3, 1, 2, 3, 1, 2, 3, 1})}},
    {"CenterCropPad(a, b)", {mixed, Ints({3, 2})}, {Floats({3, 2}, {1, -2, 5, 4, 0, 0})}},

    {"DepthToSpace<blocksize = 2>(a)", {depth}, {by_block}},
    {R"(DepthToSpace<blocksize = 2, mode = "CRD">(a))", {depth}, {by_channel}},
    {"SpaceToDepth<blocksize = 2>(a)", {by_block}, {depth}},
    {R"(SpaceToDepth<blocksize = 2, mode = "CRD">(a))", {by_channel}, {depth}},
    {"ReverseSequence(a, b)", {Counting({3, 2}), Ints({2, 3})}, {Floats({3, 2}, {3, 6, 1, 4, 5, 2})}},
    {"ReverseSequence<batch_axis = 0, time_axis = 1>(a, b)", {Counting({2, 3}), Ints({0, 3})}, {Floats({2, 3}, {1, 2, 3, 6, 5, 4})}},

    {"TopK(a, b)", {mixed, Ints({2})}, {Floats({2, 2}, {3, 1, 5, 4}), Ints({2, 2}, {2, 0, 0, 1})}},
    {"TopK<axis = 0, largest = 0>(a, b)", {mixed, Ints({1})}, {Floats({1, 3}, {1, -2, 0.5}), Ints({1, 3}, {0, 0, 1})}},
    {"TopK<k = 2>(a)", {Ints({-7, 4, 4, 4})}, {Ints({4, 4}), Ints({1, 2})}, 9},
    {"NonZero(a)", {Floats({2, 3}, {0, -2, 0, 5, 0, 1})}, {Ints({2, 3}, {0, 1, 1, 1, 0, 2})}},
    {"NonZero(a)", {Bools({0, 0})}, {Ints({1, 0}, {})}},
    {"Compress<axis = 1>(a, b)", {mixed, Bools({0, 1})}, {Floats({2, 1}, {-2, 4})}},
    {"Compress(a, b)", {mixed, Bools({1, 0, 0, 1})}, {Floats({1, 5})}},
    {"Unique(a)", {updates}, {Floats({-5, -2, 0.5, 4}), Ints({1, 3, 2, 0})}},
    {"Unique<sorted = 0>(a)", {Floats({2, 1, 2, 0})}, {Floats({2, 1, 0}), Ints({0, 1, 3}), Ints({0, 1, 0, 2}), Ints({2, 1, 1})}, 21, {1, 1, 0, 1}},
    {"Unique<axis = 0>(a)", {Ints({4, 3}, {1, 2, 4, 0, 9, 9, 1, 2, 3, 1, 2, 4})}, {Ints({3, 3}, {0, 9, 9, 1, 2, 3, 1, 2, 4}), Ints({1, 2, 0})}},
    {"Unique(a)", {Ints({0}, {})}, {Ints({0}, {})}},
  };
  // clang-format on
}

}  // namespace gradwire
