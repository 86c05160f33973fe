#include "engine/cpu/scalar_loop.h"

#include <algorithm>

#include "engine/compile/prepare.h"
#include "engine/compile/scalar_work.h"
#include "engine/cpu/machine_loop.h"
#include "engine/cpu/scalarize.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

// The blocks of its frame are the inputs, the stacked outputs and the constants. A carried value is
// updated in place, since scalar code loads everything before it stores anything.
class ScalarLoop : public LoopPlan {
 public:
  ScalarLoop(const LoopBody& body, absl::Span<const ValueId> work) : body_(body) {
    const Program& program = *body.program;
    std::vector<Location> locations(program.size());
    for (int32_t i = 0; i < body.input_count(); ++i) {
      const BlockRole role = {i < body.carried ? Kind::kCarried : Kind::kFixed};
      locations[program.inputs[i]] = Add(body.is_scanned(i) ? RowsOf(body.input_type(i)) : role);
    }
    std::vector<ScalarResult> results;
    for (int32_t i = 0; i < body.output_count(); ++i) {
      results.push_back(
          {program.outputs[i], i < body.carried ? Location{i} : Add(RowsOf(body.output_type(i)))});
      cost_.run_bytes += body.output_type(i).bytes();
    }
    for (ValueId id = 0; id < program.size(); ++id) {
      if (program[id].op != Op::kConstant) continue;
      locations[id] = Add({Kind::kFixed});
      constants_.push_back(program[id].constant);
    }
    code_ = Scalarize(program, work, locations, results);
    machine_ = MachineLoop::Create(code_, roles_, conditional());
    cost_.nanoseconds = code_.nanoseconds(machine_ != nullptr);
  }

  absl::StatusOr<int64_t> Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                              int64_t trips, const std::stop_token& stop) const override {
    Blocks blocks;
    const auto add = [&](const Tensor& tensor) {
      blocks.push_back({const_cast<std::byte*>(tensor.data()), nullptr});
    };
    for (int32_t i = 0; i < body_.carried; ++i) {
      GW_ASSIGN_OR_RETURN(outputs[i], Tensor::Copy(inputs[i]->type(), inputs[i]->bytes()));
      add(outputs[i]);
    }
    for (const Tensor* input : inputs.subspan(body_.carried)) add(*input);
    std::ranges::for_each(outputs.subspan(body_.carried), add);
    std::ranges::for_each(constants_, add);
    Advance(blocks, -body_.RowOf(0, trips));

    constexpr double kNanosecondsBetweenChecks = 200'000;
    const int64_t slice = 1 + static_cast<int64_t>(kNanosecondsBetweenChecks / cost_.nanoseconds);
    int64_t done = 0;
    do {
      GW_RETURN_IF_ERROR(CheckNotStopped(stop));
      int64_t ran = machine_ ? machine_->Run(blocks.data(), std::min(slice, trips - done)) : 0;
      if (ran == 0) {
        GW_RETURN_IF_ERROR(code_.Run({blocks.data(), stop}));
        ran = 1;
        if (done + 1 < trips) Advance(blocks, 1);
      }
      done += ran;
    } while (done < trips && (!conditional() || outputs[0].values<bool>()[0]));
    return done;
  }

  const PlanCost& cost() const override { return cost_; }
  int64_t Footprint() const override { return body_.program->Footprint() + code_.Footprint(); }

 private:
  using Kind = BlockRole::Kind;
  using Blocks = absl::InlinedVector<Frame::Block, 32>;

  bool conditional() const { return body_.ends == LoopBody::Ends::kWhenFalse; }

  BlockRole RowsOf(const TensorType& row) const {
    return {Kind::kRows, body_.reverse ? -row.bytes() : row.bytes()};
  }

  Location Add(BlockRole role) {
    roles_.push_back(role);
    return {static_cast<int32_t>(roles_.size() - 1)};
  }

  void Advance(Blocks& blocks, int64_t trips) const {
    for (size_t i = 0; i < blocks.size(); ++i) blocks[i].data += trips * roles_[i].step;
  }

  LoopBody body_;
  std::vector<BlockRole> roles_;
  std::vector<Tensor> constants_;
  ScalarCode code_;
  std::unique_ptr<MachineLoop> machine_;
  PlanCost cost_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const LoopPlan>> CompileScalarLoop(const LoopBody& body) {
  constexpr int64_t kMaxElements = 64;     // Of one value.
  constexpr int64_t kMaxWork = 8192;       // Elements in all.
  constexpr int64_t kMaxOffset = 1 << 30;  // Machine instructions hold 32 bits of one.
  LoopBody prepared = body;
  GW_ASSIGN_OR_RETURN(prepared.program, PrepareForFusion(body.program));
  const Program& program = *prepared.program;
  std::vector<ValueId> work;
  int64_t elements = 0;
  for (ValueId id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    if (instruction.type.bytes() > kMaxOffset) return nullptr;
    if (instruction.operands.empty() || instruction.op == Op::kReshape) continue;
    if (!IsScalarWork(program, instruction, kMaxElements)) return nullptr;
    work.push_back(id);
    elements += instruction.type.size();
  }
  for (const ValueId output : program.outputs) elements += program[output].type.size();
  if (elements > kMaxWork) return nullptr;
  return std::make_unique<ScalarLoop>(prepared, work);
}

}  // namespace gradwire::cpu
