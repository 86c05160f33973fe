#include "engine/onnx/export/function_bodies.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "engine/onnx/export/files.h"
#include "engine/onnx/format/newer_fields.h"
#include "engine/onnx/format/reach.h"
#include "engine/onnx/operator.h"
#include "onnx/defs/parser.h"

namespace gradwire {
namespace {

using Imports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

constexpr int64_t kIrVersionOfFunctions = 8;
constexpr int64_t kIrVersionOfOverloads = 10;
constexpr int64_t kOpsetOfSwish = 24;

// A function must be written in its model's opset, so bodies keep to what all of them have. Hence
// no CastLike: zeros of the dtype of x are Relu(-|x|), and ones are the Exp of those.
struct Body {
  std::string text;  // In ONNX's syntax, after the name.
  std::string overload;
  int64_t min_opset = 0;
};

// A function has no optional inputs, so each choice of them is an overload.
Body GeneralRelu(onnx::NodeProto& call) {
  constexpr const char* kInputs[] = {"x", "leak", "sub", "maxv"};
  Strings formals;
  for (int i = 0; i < std::min<int>(call.input_size(), std::size(kInputs)); ++i) {
    if (!call.input(i).empty()) formals.emplace_back(kInputs[i]);
  }
  // Gaps stay, so that the node means the same to Gradwire. The function takes and ignores them.
  while (!call.input().empty() && call.input().rbegin()->empty())
    call.mutable_input()->RemoveLast();
  const auto has = [&](const char* name) { return std::ranges::contains(formals, name); };
  const size_t count = std::min<size_t>(call.input_size(), std::size(kInputs));
  return {absl::StrCat("(", absl::StrJoin(kInputs, kInputs + count, ", "), ") => (y) {",
                       has("leak") ? R"( relu = Relu(x)  positive = Cast<to = 9>(relu)
                                         leaked = Mul(leak, x)  a = Where(positive, x, leaked))"
                                   : " a = Relu(x)",
                       has("sub") ? " b = Sub(a, sub)" : " b = Identity(a)",
                       has("maxv") ? " y = Min(b, maxv) }" : " y = Identity(b) }"),
          formals.size() == std::size(kInputs) ? "" : absl::StrJoin(formals, "_")};
}

// log(u) for the rounded u = 1 + x, less what that rounding added.
Body Log1p() {
  return {R"((x) => (y) {
    size = Abs(x)  negative = Neg(size)  zero = Relu(negative)  one = Exp(zero)
    u = Add(one, x)  rounded = Sub(u, one)  error = Sub(rounded, x)  ratio = Div(error, u)
    undefined = IsNaN(ratio)  excess = Where(undefined, zero, ratio)
    log = Log(u)  y = Sub(log, excess) })"};
}

// `since` is the opset from which the reduction's axes can be computed.
Body ReduceToShape(absl::string_view reduction, int64_t since, int64_t opset) {
  constexpr const char* kByAxes = R"(
    rank = Shape(sizes)  target_rank = Shape(target)  missing = Sub(rank, target_rank)
    ones = Expand(one, missing)  padded = Concat<axis = 0>(ones, target)
    is_one = Equal(padded, one)  places = NonZero(is_one)  axes = Reshape(places, flat)
    reduced = $0<noop_with_empty_axes = 1>(x, axes))";
  // This sorts the elements by their places in the result, which leaves a row for each place.
  constexpr const char* kBySorting = R"(
    zero = Constant<value = int64 {0}>()  count = ReduceProd<keepdims = 0>(target)
    list = Range(zero, count, one)  grid = Reshape(list, target)  spread = Expand(grid, sizes)
    places = Reshape(spread, flat)  all = Shape(places)
    sorted, order = TopK<largest = 0>(places, all)
    elements = Reshape(x, flat)  grouped = Gather(elements, order)
    row_count = Shape(list)  layout = Concat<axis = 0>(row_count, flat)
    rows = Reshape(grouped, layout)  reduced = $0<axes = [1]>(rows))";
  return {.text = absl::StrCat(R"((x, shape) => (y) {
    one = Constant<value = int64 {1}>()  flat = Constant<value = int64[1] {-1}>()
    target = Cast<to = 7>(shape)  sizes = Shape(x))",
                               absl::Substitute(opset >= since ? kByAxes : kBySorting, reduction),
                               " y = Reshape(reduced, target) }"),
          .min_opset = 11};
}

// Has no text if there is none.
Body BodyOf(onnx::NodeProto& call, int64_t opset) {
  const std::string& name = call.op_type();
  if (name == "GeneralRelu") return GeneralRelu(call);
  if (name == "Log1p") return Log1p();
  if (name == "MaxToShape") return ReduceToShape("ReduceMax", 18, opset);
  if (name == "StopGradient") return {"(x) => (y) { y = Identity(x) }"};
  if (name == "SumToShape") return ReduceToShape("ReduceSum", 13, opset);
  if (name == "Swish") {
    return {"(x, beta) => (y) { u = Mul(beta, x)  gate = Sigmoid(u)  y = Mul(x, gate) }"};
  }
  if (name == "ScaledSwish") {
    return {R"(<alpha> (x) => (y) {
      number = Constant<value_float : float = @alpha>()  beta = CastLike(number, x)
      u = Mul(beta, x)  gate = Sigmoid(u)  y = Mul(x, gate) })",
            "", 15};
  }
  return {};
}

// 0 if the domain is not imported.
int64_t OpsetOf(const Imports& imports, absl::string_view domain) {
  int64_t version = 0;
  for (const onnx::OperatorSetIdProto& opset : imports) {
    if (Canonical(opset.domain()) == domain) version = std::max(version, opset.version());
  }
  return version;
}

void Require(absl::string_view domain, int64_t version, Imports& imports) {
  if (OpsetOf(imports, domain) != 0) return;
  onnx::OperatorSetIdProto& opset = *imports.Add();
  opset.set_domain(std::string(domain));
  opset.set_version(version);
}

void RenameEarlySwish(onnx::NodeProto& node) {
  node.set_domain(std::string(kGradwireDomain));
  node.set_op_type("ScaledSwish");
  if (!node.attribute().empty()) return;
  onnx::AttributeProto& alpha = *node.add_attribute();
  alpha.set_name("alpha");
  alpha.set_type(onnx::AttributeProto::FLOAT);
  alpha.set_f(1);
}

absl::Status Define(const std::string& name, const Body& body, int64_t opset,
                    onnx::ModelProto& model) {
  const std::string label = QualifiedName(kGradwireDomain, name);
  if (opset < body.min_opset) {
    return absl::UnimplementedError(absl::StrCat("to export ", label,
                                                 ", the model's opset must be ", body.min_opset,
                                                 " or later, not ", opset));
  }
  onnx::FunctionProto& function = *model.add_functions();
  const std::string text = absl::StrCat(name, " ", body.text);
  const onnx::Common::Status parsed = onnx::OnnxParser::Parse(function, text.c_str());
  if (!parsed.IsOK()) return absl::InternalError(absl::StrCat(label, ": ", parsed.ErrorMessage()));
  function.set_domain(std::string(kGradwireDomain));
  if (!body.overload.empty()) SetOverload(body.overload, function);
  Require("", opset, *function.mutable_opset_import());
  model.set_ir_version(std::max(
      model.ir_version(), body.overload.empty() ? kIrVersionOfFunctions : kIrVersionOfOverloads));
  return absl::OkStatus();
}

}  // namespace

absl::Status AddFunctionBodies(onnx::ModelProto& model) {
  constexpr int64_t kDefaultOpset = 21;  // For a model that uses none of ONNX's own operators.
  Require("", kDefaultOpset, *model.mutable_opset_import());
  const int64_t opset = OpsetOf(model.opset_import(), "");
  std::set<std::pair<std::string, std::string>> defined;
  for (const onnx::FunctionProto& function : model.functions()) {
    if (function.domain() == kGradwireDomain)
      defined.emplace(function.name(), OverloadOf(function));
  }
  std::vector<onnx::NodeProto*> nodes;
  Collect(model, nodes);
  bool any = false;
  for (onnx::NodeProto* node : nodes) {
    if (Canonical(node->domain()).empty() && node->op_type() == "Swish" && opset < kOpsetOfSwish) {
      RenameEarlySwish(*node);
    }
    if (node->domain() != kGradwireDomain) continue;
    any = true;
    const Body body = BodyOf(*node, opset);
    if (!body.overload.empty()) SetOverload(body.overload, *node);
    if (body.text.empty() || !defined.emplace(node->op_type(), body.overload).second) continue;
    GW_RETURN_IF_ERROR(Define(node->op_type(), body, opset, model));
  }
  if (!any) return absl::OkStatus();
  Require(kGradwireDomain, 1, *model.mutable_opset_import());
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    Require(kGradwireDomain, 1, *function.mutable_opset_import());
  }
  return absl::OkStatus();
}

}  // namespace gradwire
