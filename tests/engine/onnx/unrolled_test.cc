// Random graphs with nested control flow agree with the same computation in a straight line.
#include <random>

#include "absl/strings/substitute.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

using Kind = GradientCall::Kind;
using Name = std::string;
using Names = std::vector<Name>;

// Writes the graph of a seed in either form. Every value that it passes around is a double[3].
class Writer {
 public:
  explicit Writer(bool unrolled) : unrolled_(unrolled) {}

  std::string Graph(uint32_t seed) {
    const Name result = Block(seed, {"x", "w"}, 3);
    return absl::StrCat("g (double[3] x) => (double[3] y) <double[3] w = {0.7, -0.4, 1.1}> {\n",
                        nodes_, "y = Identity(", result, ") }\n", functions_);
  }

 private:
  // What a statement is made from. Both forms draw the same.
  struct Choice {
    Names visible;
    Name a;
    Name b;
    uint32_t number;
    uint32_t seed;
    int depth;
  };

  Name Fresh() { return absl::StrCat("v", names_++); }

  // Adds a node, given in the format of absl::Substitute, and returns its output.
  template <typename... Arguments>
  Name Node(absl::string_view format, const Arguments&... arguments) {
    Name output = Fresh();
    absl::StrAppend(&nodes_, output, " = ", absl::Substitute(format, arguments...), "\n");
    return output;
  }
  Name Real(double value) { return Node("Constant<value = double {$0}>()", value); }
  Name Integer(int64_t value) { return Node("Constant<value_int = $0>()", value); }
  Name FirstAxis() { return Node("Constant<value_ints = [0]>()"); }
  Name IsBelow(const Name& value, double bound) {
    return Node("Less($0, $1)", Node("ReduceSum<keepdims = 0>($0)", value), Real(bound));
  }

  // "(outputs) { nodes }", where `write` adds the nodes and returns the outputs.
  template <typename Write>
  std::string Body(Write write) {
    std::string outer = std::exchange(nodes_, "");
    const std::string outputs = write();
    return absl::StrCat("(", outputs, ") {\n", std::exchange(nodes_, std::move(outer)), "}");
  }

  // The result depends on every statement, and on the last of `visible`.
  Name Block(uint32_t seed, Names visible, int depth) {
    std::mt19937 random(seed);
    const auto draw = [&] { return static_cast<uint32_t>(random()); };
    for (int statement = 0; statement < 2; ++statement) {
      const Choice choice{visible, visible.back(), visible[draw() % visible.size()],
                          draw(),  draw(),         depth - 1};
      const Name value = Statement(depth == 0 ? 4 + draw() % 2 : draw() % 6, choice);
      visible.push_back(Node("Sin($0)", Node("Add($0, $1)", value, choice.a)));
    }
    return visible.back();
  }
  Name Inner(const Choice& choice, const Names& more, uint32_t variant = 0) {
    Names visible = choice.visible;
    visible.insert(visible.end(), more.begin(), more.end());
    return Block(choice.seed + variant, visible, choice.depth);
  }

  Name Statement(uint32_t kind, const Choice& choice) {
    if (kind == 0) return If(choice);
    if (kind == 1) return Loop(choice);
    if (kind == 2) return Scan(choice);
    if (kind == 3) return Call(choice);
    if (kind == 4) return Node("Mul($0, $1)", choice.a, choice.b);
    return Node("Softmax($0)", choice.b);
  }

  Name If(const Choice& choice) {
    const Name condition = IsBelow(choice.b, 0.6);
    const auto one = [&] { return Inner(choice, {}); };
    const auto other = [&] { return Inner(choice, {}, 1); };
    if (unrolled_) return Node("Where($0, $1, $2)", condition, one(), other());
    return Node("If<then_branch = t () => $1, else_branch = e () => $2>($0)", condition, Body(one),
                Body(other));
  }

  // It may stop early. The result is the carried value plus the sum of the scan output.
  Name Loop(const Choice& choice) {
    const int64_t trips = choice.number % (choice.depth == 0 ? 10 : 4);
    const double bound = choice.number / 16 % 2 == 0 ? 1.2 : 9;
    const auto step = [&](const Name& trip, const Name& value) {
      return Inner(choice, {Node("Add($0, $1)", value, Node("Cast<to = 11>($0)", trip))});
    };
    if (unrolled_) {
      Name value = choice.a;
      Name total = Real(0);
      Name running = Node("Constant<value = bool {1}>()");
      for (int64_t trip = 0; trip < trips; ++trip) {
        const Name next = step(Integer(trip), value);
        const Name sum = Node("Add($0, $1)", total, Node("Mul($0, $1)", value, next));
        total = Node("Where($0, $1, $2)", running, sum, total);
        value = Node("Where($0, $1, $2)", running, next, value);
        running = Node("And($0, $1)", running, IsBelow(next, bound));
      }
      return Node("Add($0, $1)", value, total);
    }
    const Name value = Fresh();
    const std::string body = Body([&] {
      const Name next = step("trip", value);
      return absl::StrCat(IsBelow(next, bound), ", ", next, ", double[3] ",
                          Node("Mul($0, $1)", value, next));
    });
    const auto [last, rows] = TwoOutputs(absl::Substitute(
        "Loop<body = b (trip, go, $0) => $1>($2, , $3)", value, body, Integer(trips), choice.a));
    return Node("Add($0, $1)", last, Node("ReduceSum<keepdims = 0>($0, $1)", rows, FirstAxis()));
  }

  // Over a and b. The result is the last state times the first.
  Name Scan(const Choice& choice) {
    const bool reverse = choice.number % 2 == 1;
    const auto step = [&](const Name& state, const Name& element) {
      return Inner(choice, {Node("Sub($0, $1)", state, element)});
    };
    if (unrolled_) {
      const Name first = step(choice.visible[0], reverse ? choice.b : choice.a);
      return Node("Mul($0, $1)", step(first, reverse ? choice.a : choice.b), first);
    }
    const Name both =
        Node("Concat<axis = 0>($0, $1)", Node("Unsqueeze($0, $1)", choice.a, FirstAxis()),
             Node("Unsqueeze($0, $1)", choice.b, FirstAxis()));
    const std::string body = Body([&] {
      const Name next = step("state", "element");
      return absl::StrCat(next, ", ", next);
    });
    const auto [last, rows] =
        TwoOutputs(absl::Substitute("Scan<num_scan_inputs = 1, scan_input_directions = [$0], body "
                                    "= b (state, element) => $1>($2, $3)",
                                    reverse ? 1 : 0, body, choice.visible[0], both));
    return Node("Mul($0, $1)", last, Node("Gather($0, $1)", rows, Integer(0)));
  }

  Name Call(const Choice& choice) {
    if (unrolled_) return Block(choice.seed, {choice.a, choice.b}, choice.depth);
    const Name function = Fresh();
    const std::string body = Body([&] { return Block(choice.seed, {"w", "x"}, choice.depth); });
    absl::StrAppend(&functions_, R"(<domain: "my"> )", function, " (w, x) => ", body, "\n");
    return Node("my.$0($1, $2)", function, choice.a, choice.b);
  }

  std::pair<Name, Name> TwoOutputs(const std::string& node) {
    const Name first = Fresh();
    absl::StrAppend(&nodes_, first, ", ");
    return {first, Node("$0", node)};
  }

  bool unrolled_;
  int names_ = 0;
  std::string nodes_;
  std::string functions_;
};

TEST(UnrolledTest, RandomGraphsAgreeInValueAndDerivatives) {
  constexpr double kTolerance = 1e-10;
  for (uint32_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    const std::string text = Writer(false).Graph(seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", text));
    const std::vector<NamedTensor> inputs = {{"x", DistinctNumbers({3}, seed)}};
    const Probe nested(ImportGraph(text), inputs);
    const Probe unrolled(ImportGraph(Writer(true).Graph(seed)), inputs);
    ExpectNear(nested.Value(), unrolled.Value(), kTolerance);
    ExpectNear(nested.Derive({"x", "w"}), unrolled.Derive({"x", "w"}), kTolerance);
    for (const Kind kind : {Kind::kJacobian, Kind::kHessian}) {
      const Numbers expected = unrolled.Derive({"x", "w"}, kind);
      for (const JacobianMode mode : {JacobianMode::kForward, JacobianMode::kReverse}) {
        ExpectNear(nested.Derive({"x", "w"}, kind, mode), expected, kTolerance);
      }
    }
  }
}

}  // namespace
}  // namespace gradwire
