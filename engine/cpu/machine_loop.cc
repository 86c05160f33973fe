#include "engine/cpu/machine_loop.h"

#include <asmjit/x86.h>

#include <algorithm>
#include <cstddef>
#include <limits>

#include "absl/strings/match.h"
#include "engine/cpu/kernels/simd_target.h"

namespace gradwire::cpu {
namespace {

namespace x86 = asmjit::x86;
namespace inst = x86::Inst;

asmjit::JitRuntime& Runtime() {
  // Code is written through one mapping and run through another, so no page allows both.
  static const asmjit::JitAllocator::CreateParams kOptions{
      .options = asmjit::JitAllocatorOptions::kUseDualMapping};
  static auto* const runtime = new asmjit::JitRuntime(&kOptions);  // Outlives every plan.
  return *runtime;
}

// Registers that a call leaves alone.
constexpr x86::Gp kBlocks = x86::rbx;
constexpr x86::Gp kNumbers = x86::rbp;
constexpr x86::Gp kTripsLeft = x86::r12;

}  // namespace

// A value lives at its home, which is where it is loaded from or else its place among the numbers,
// and may have a copy in a vector register. Some carried and fixed values keep one throughout. The
// other registers go to whichever values are needed soonest. asmjit's own allocator is not used, as
// Debian 12's miscompiles a spilled vmovd.
//
// A ZeroMul is assembled as a plain product. The two differ only where that is NaN, and arithmetic
// passes a NaN on, so it is enough to look at the values that leave the arithmetic. With a sum it
// rounds once: only derivatives have it, and matrix products round theirs so too.
class LoopAssembler {
 public:
  LoopAssembler(const ScalarCode& code, const std::vector<BlockRole>& roles, size_t registers,
                asmjit::CodeHolder& holder)
      : code_(code), roles_(roles), asm_(&holder), values_(code.register_count_), held_(registers) {
    for (const Transfer& load : code.loads_) values_[load.place].source = &load;
    for (const Transfer& store : code.stores_)
      values_[store.place].uses = {code.operations_.size()};
    for (size_t time = code.operations_.size(); time-- > 0;) {
      for (const Register operand : OperandsOf(code.operations_[time])) {
        values_[operand].uses.push_back(time);
      }
    }
  }

  void Assemble(bool conditional) {
    for (const x86::Gp& saved : {kBlocks, kNumbers, kTripsLeft}) asm_.push(saved);
    asm_.mov(kBlocks, x86::rdi);
    asm_.mov(kNumbers, x86::rsi);
    asm_.mov(kTripsLeft, x86::rdx);
    if (code_.calls_.empty()) Pin();
    const asmjit::Label top = asm_.newLabel();
    asm_.align(asmjit::AlignMode::kCode, kCacheLine);
    asm_.bind(top);
    block_in_rax_.reset();
    for (const Operation& operation : code_.operations_) {
      operation.code == Code::kCall ? Call(operation) : Arithmetic(operation);
      ++time_;
    }
    FinishTrip();
    asm_.dec(kTripsLeft);
    if (conditional) {
      asm_.jz(exit_);
      asm_.cmp(Address({{0, 0}, 0, 1}), 0);
    }
    asm_.jnz(top);
    asm_.bind(exit_);
    asm_.mov(x86::rax, kTripsLeft);
    for (const x86::Gp& saved : {kTripsLeft, kNumbers, kBlocks}) asm_.pop(saved);
    asm_.ret();
  }

 private:
  using Code = ScalarCode::Code;
  using Operation = ScalarCode::Operation;
  using Register = ScalarCode::Register;
  using Transfer = ScalarCode::Transfer;
  using Kind = BlockRole::Kind;
  static constexpr size_t kNever = std::numeric_limits<size_t>::max();

  struct Value {
    const Transfer* source = nullptr;
    std::vector<size_t> uses;  // The positions of operations, with the next one last.
    std::optional<x86::Xmm> copy;
    bool at_home = true;
    bool is_double = false;
    bool unchecked = false;  // It may be NaN for want of a ZeroMul.
  };

  std::vector<Register> OperandsOf(const Operation& operation) const {
    if (operation.code != Code::kCall) return {operation.a, operation.b, operation.c};
    const auto& places = code_.calls_[operation.a].places;
    return {places.begin() + 1, places.end()};
  }

  Kind KindOf(const Transfer& transfer) const { return roles_[transfer.location.block].kind; }

  static x86::Mem DataOf(int64_t block) {
    return x86::qword_ptr(
        kBlocks, static_cast<int32_t>(block * sizeof(Frame::Block) + offsetof(Frame::Block, data)));
  }
  // Good until the next one.
  x86::Mem Address(const Transfer& transfer) {
    if (std::exchange(block_in_rax_, transfer.location.block) != transfer.location.block) {
      asm_.mov(x86::rax, DataOf(transfer.location.block));
    }
    return x86::ptr(x86::rax, static_cast<int32_t>(transfer.location.offset), transfer.bytes);
  }
  static x86::Mem Slot(Register place) {
    return x86::qword_ptr(kNumbers, static_cast<int32_t>(place * sizeof(ScalarCode::Number)));
  }
  x86::Mem Home(Register place) {
    return values_[place].source != nullptr ? Address(*values_[place].source) : Slot(place);
  }

  // A number of any dtype is in the low bytes of a vector register.
  void Load(const x86::Xmm& to, const x86::Mem& from) {
    if (from.size() >= 4) {
      asm_.emit(from.size() == 8 ? inst::kIdVmovsd : inst::kIdVmovss, to, from);
    } else {
      asm_.movzx(x86::ecx, from);
      asm_.vmovd(to, x86::ecx);
    }
  }
  void Store(const x86::Mem& to, const x86::Xmm& from) {
    if (to.size() >= 4) {
      asm_.emit(to.size() == 8 ? inst::kIdVmovsd : inst::kIdVmovss, to, from);
    } else {
      asm_.vmovd(x86::ecx, from);
      asm_.mov(to, to.size() == 2 ? x86::Gp(x86::cx) : x86::Gp(x86::cl));
    }
  }

  // Gives up to half of the registers away for good, to carried values first.
  void Pin() {
    const size_t kept = held_.size() / 2;
    for (const Kind kind : {Kind::kCarried, Kind::kFixed}) {
      for (const Transfer& load : code_.loads_) {
        if (KindOf(load) != kind || values_[load.place].uses.empty() || held_.size() == kept) {
          continue;
        }
        held_.pop_back();
        const x86::Xmm pinned(static_cast<uint32_t>(held_.size()));
        Load(pinned, Address(load));
        values_[load.place].copy = pinned;
        if (kind == Kind::kCarried) pinned_.emplace_back(load.location, pinned);
      }
    }
  }

  size_t NextUse(Value* value) const {
    if (value == nullptr) return kNever;
    while (!value->uses.empty() && value->uses.back() < time_) value->uses.pop_back();
    return value->uses.empty() ? kNever : value->uses.back();
  }

  void Release(Value*& held) {
    if (held == nullptr) return;
    if (!held->at_home && NextUse(held) != kNever) {
      Store(Slot(static_cast<Register>(held - values_.data())), held->copy.value());
    }
    held->at_home = true;
    held->copy.reset();
    held = nullptr;
  }

  x86::Xmm Allocate(Value& value) {
    const auto latest = std::ranges::max_element(held_, {}, [&](Value* v) { return NextUse(v); });
    Release(*latest);
    *latest = &value;
    return value.copy.emplace(static_cast<uint32_t>(latest - held_.begin()));
  }

  x86::Xmm Fetch(Register place) {
    Value& value = values_[place];
    if (value.copy) return *value.copy;
    const x86::Xmm copy = Allocate(value);
    Load(copy, Home(place));
    return copy;
  }

  // Makes its place among the numbers its home.
  void MoveToSlot(Register place) {
    Value& value = values_[place];
    if (value.source != nullptr || !value.at_home) Store(Slot(place), Fetch(place));
    value.source = nullptr;
    value.at_home = true;
  }

  void Arithmetic(const Operation& operation) {
    const auto& [code, zero_wins, a, b, c, result] = operation;
    Value& value = values_[result];
    value.is_double = code == Code::kMulAdd64 || code == Code::kDiv64;
    value.unchecked =
        zero_wins || values_[a].unchecked || values_[b].unchecked || values_[c].unchecked;
    const auto is = [&](Register place, ScalarCode::Constant constant) {
      return place == ScalarCode::RegisterOf(constant, value.is_double);
    };
    if (zero_wins && !is(c, ScalarCode::kNothing)) return FusedProductSum(operation);
    const bool subtracts = is(b, ScalarCode::kMinusOne);
    x86::Xmm left = Fetch(subtracts ? c : a);
    const x86::Xmm to = Allocate(value);
    value.at_home = false;
    const auto emit = [&](inst::Id in_float32, inst::Id in_float64, Register right) {
      asm_.emit(value.is_double ? in_float64 : in_float32, to, std::exchange(left, to),
                Operand(right));
    };
    if (code == Code::kDiv32 || code == Code::kDiv64) {
      emit(inst::kIdVdivss, inst::kIdVdivsd, b);
    } else if (subtracts) {
      emit(inst::kIdVsubss, inst::kIdVsubsd, a);
    } else {
      if (!is(b, ScalarCode::kOne)) emit(inst::kIdVmulss, inst::kIdVmulsd, b);
      if (!is(c, ScalarCode::kNothing)) emit(inst::kIdVaddss, inst::kIdVaddsd, c);
    }
  }

  void FusedProductSum(const Operation& operation) {
    const x86::Xmm factor = Fetch(operation.b);
    Value& value = values_[operation.result];
    const x86::Xmm to = Allocate(value);
    value.at_home = false;
    if (const std::optional<x86::Xmm>& term = values_[operation.c].copy) {
      asm_.vmovaps(to, *term);
    } else {
      Load(to, Home(operation.c));
    }
    asm_.emit(value.is_double ? inst::kIdVfmadd231sd : inst::kIdVfmadd231ss, to, factor,
              Operand(operation.a));
  }

  asmjit::Operand Operand(Register place) {
    const std::optional<x86::Xmm>& copy = values_[place].copy;
    return copy ? asmjit::Operand(*copy) : asmjit::Operand(Home(place));
  }

  void Check(Register place) {
    if (!std::exchange(values_[place].unchecked, false)) return;
    const x86::Xmm copy = Fetch(place);
    asm_.emit(values_[place].is_double ? inst::kIdVucomisd : inst::kIdVucomiss, copy, copy);
    asm_.jp(exit_);
  }

  void Call(const Operation& operation) {
    for (const Register operand : OperandsOf(operation)) {
      Check(operand);
      MoveToSlot(operand);
    }
    for (Value*& held : held_) Release(held);
    asm_.mov(x86::rdi, asmjit::imm(&code_.calls_[operation.a]));
    asm_.mov(x86::rsi, kNumbers);
    asm_.mov(x86::rax, asmjit::imm(&ScalarCode::RunCall));
    asm_.call(x86::rax);
    block_in_rax_.reset();
    asm_.test(x86::al, x86::al);
    asm_.jz(exit_);
  }

  // Memory gets the carried values too, so that the loop can be left before any trip.
  void FinishTrip() {
    for (const Transfer& store : code_.stores_) {
      Check(store.place);
      // A carried value that is passed on must be out of the way before any is replaced.
      Value& value = values_[store.place];
      if (value.source == nullptr || KindOf(*value.source) != Kind::kCarried) continue;
      MoveToSlot(store.place);
      if (!std::ranges::contains(held_, &value)) value.copy.reset();
    }
    for (const Transfer& store : code_.stores_) {
      const x86::Xmm copy = Fetch(store.place);
      Store(Address(store), copy);
      for (const auto& [location, pinned] : pinned_) {
        if (location.block == store.location.block && location.offset == store.location.offset) {
          asm_.vmovaps(pinned, copy);
        }
      }
    }
    for (int64_t block = 0; block < std::ssize(roles_); ++block) {
      if (roles_[block].kind == Kind::kRows) asm_.add(DataOf(block), roles_[block].step);
    }
  }

  const ScalarCode& code_;
  const std::vector<BlockRole>& roles_;
  x86::Assembler asm_;
  asmjit::Label exit_ = asm_.newLabel();
  std::vector<Value> values_;                          // By ScalarCode's register.
  std::vector<Value*> held_;                           // By vector register, of those not pinned.
  std::vector<std::pair<Location, x86::Xmm>> pinned_;  // The carried ones.
  std::optional<int32_t> block_in_rax_;
  size_t time_ = 0;
};

std::unique_ptr<MachineLoop> MachineLoop::Create(const ScalarCode& code,
                                                 const std::vector<BlockRole>& roles,
                                                 bool conditional) {
  const asmjit::CpuInfo& host = asmjit::CpuInfo::host();
  if (host.arch() != asmjit::Arch::kX64 || !host.features().x86().hasFMA()) return nullptr;
  struct Errors : asmjit::ErrorHandler {
    void handleError(asmjit::Error /*error*/, const char* /*message*/,
                     asmjit::BaseEmitter* /*origin*/) override {
      any = true;
    }
    bool any = false;
  } errors;
  asmjit::CodeHolder holder;
  holder.init(Runtime().environment());
  holder.setErrorHandler(&errors);
  // By the SIMD target and not the processor, so that one machine can test both.
  const size_t registers = absl::StartsWith(SimdTargetName(), "AVX3") ? 32 : 16;
  LoopAssembler(code, roles, registers, holder).Assemble(conditional);
  Function function = nullptr;
  if (errors.any || Runtime().add(&function, &holder) != asmjit::kErrorOk) return nullptr;
  return std::unique_ptr<MachineLoop>(new MachineLoop(code, function));
}

MachineLoop::~MachineLoop() { Runtime().release(function_); }

}  // namespace gradwire::cpu
