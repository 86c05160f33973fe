#include "engine/plugins/device_piece.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"

namespace gradwire {
namespace {

using Attachment = Buffer::Object;

Buffer::Recipe RecipeFor(const void* maker, const Tensor& tensor) {
  return {maker, tensor.data(), tensor.type().bytes(), 1};
}

// An object that lasts exactly as long as a sealed tensor's memory, and so can stand for it.
absl::StatusOr<Attachment> IdentityOf(const Tensor& sealed) {
  static constexpr char kMaker = 0;
  GW_ASSIGN_OR_RETURN(const Attachment* const identity,
                      sealed.buffer().Attached(RecipeFor(&kMaker, sealed), [] {
                        return Attachment(std::make_shared<char>());
                      }));
  return *identity;
}

// A weight is copied once, and stays on the device for as long as its version lasts.
absl::StatusOr<DeviceBuffer> OnDevice(Driver& driver, const Tensor& tensor) {
  if (!tensor.buffer().sealed()) return driver.Upload(tensor);
  const auto upload = [&]() -> absl::StatusOr<Attachment> { return driver.Upload(tensor); };
  GW_ASSIGN_OR_RETURN(const Attachment* const copy,
                      tensor.buffer().Attached(RecipeFor(&driver, tensor), upload));
  return std::static_pointer_cast<GwBuffer>(std::const_pointer_cast<void>(*copy));
}

// One run, which the device's thread may go on with after its caller has left.
struct Launch {
  ProgramPtr program;
  Executable executable;
  std::vector<Resident> inputs;  // Empty for a constant.
  std::vector<bool> wanted;
  std::vector<Resident> outputs;

  absl::Status Run(Driver& driver, const std::stop_token& abandoned) {
    std::vector<DeviceBuffer> in;
    for (auto& [host, device] : inputs) {
      GW_RETURN_IF_ERROR(CheckNotStopped(abandoned));
      if (host && device == nullptr) {
        GW_ASSIGN_OR_RETURN(device, OnDevice(driver, host));
      }
      if (device != nullptr) in.push_back(device);
    }
    std::vector<DeviceBuffer> out;
    for (const ValueId id : program->outputs) {
      GW_ASSIGN_OR_RETURN(out.emplace_back(), driver.Allocate((*program)[id].type.bytes()));
    }
    GW_RETURN_IF_ERROR(driver.Run(executable, in, out));
    for (size_t i = 0; i < out.size(); ++i) {
      Resident& output = outputs.emplace_back(Resident{.device = out[i]});
      if (!wanted[i]) continue;
      GW_ASSIGN_OR_RETURN(output.host,
                          driver.Download(out[i], (*program)[program->outputs[i]].type));
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<std::vector<Resident>> DevicePiece::Run(std::vector<Resident>& inputs,
                                                       const std::vector<bool>& wanted,
                                                       const std::stop_token& stop) {
  const auto launch = std::make_shared<Launch>(program_, nullptr, inputs, wanted);
  std::vector<Tensor> constants(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (may_be_constant_[i] && inputs[i].host && inputs[i].host.buffer().sealed()) {
      constants[i] = std::exchange(launch->inputs[i], {}).host;
    }
  }
  GW_ASSIGN_OR_RETURN(launch->executable, CompiledFor(constants, stop));
  GW_RETURN_IF_ERROR(plugin_.Use(
      Plugin::Pace::kRun,
      [launch](Driver& driver, const auto& abandoned) { return launch->Run(driver, abandoned); },
      stop));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!constants[i]) inputs[i].device = launch->inputs[i].device;
  }
  return std::move(launch->outputs);
}

absl::StatusOr<Executable> DevicePiece::CompiledFor(const std::vector<Tensor>& constants,
                                                    const std::stop_token& stop) {
  constexpr size_t kMaxVersions = 8;
  std::vector<Attachment> weights;
  for (const Tensor& constant : constants) {
    GW_ASSIGN_OR_RETURN(weights.emplace_back(), constant ? IdentityOf(constant) : Attachment());
  }
  const auto is_same = [](const std::weak_ptr<const void>& a, const Attachment& b) {
    return !a.owner_before(b) && !b.owner_before(a);
  };
  const std::scoped_lock lock(mutex_);
  std::erase_if(compiled_, [&](const Compiled& each) {
    return std::ranges::any_of(each.weights, [&](const std::weak_ptr<const void>& weight) {
      return weight.expired() && !is_same(weight, nullptr);
    });
  });
  const auto found = std::ranges::find_if(compiled_, [&](const Compiled& each) {
    return std::ranges::equal(each.weights, weights, is_same);
  });
  if (found != compiled_.end()) {
    std::rotate(compiled_.begin(), found, std::next(found));
    return compiled_.front().executable;
  }
  if (compiled_.size() == kMaxVersions) compiled_.pop_back();

  struct Job {
    absl::StatusOr<DeviceProgram> program;
    Executable executable;
  };
  const auto job = std::make_shared<Job>(negotiation_.Write(*program_, constants));
  const auto compile = [job](Driver& driver, const auto& /*abandoned*/) -> absl::Status {
    GW_ASSIGN_OR_RETURN(job->executable, driver.Compile(*job->program));
    return absl::OkStatus();
  };
  // Not cancelled with the call, or calls with short deadlines would never get past this.
  absl::Status status =
      job->program.ok() ? plugin_.Use(Plugin::Pace::kCompile, compile) : job->program.status();
  if (!status.ok() && !absl::IsUnimplemented(status)) return status;
  compiled_.push_front({{weights.begin(), weights.end()}, job->executable});
  if (!status.ok()) compiled_.front().executable = status;
  GW_RETURN_IF_ERROR(CheckNotStopped(stop));
  return compiled_.front().executable;
}

absl::Status BringToHost(Plugin& plugin, Resident& value, const TensorType& type,
                         const std::stop_token& stop) {
  if (value.host) return absl::OkStatus();
  const auto copy = std::make_shared<Resident>(value);
  const auto download = [copy, type](Driver& driver, const auto& /*abandoned*/) -> absl::Status {
    GW_ASSIGN_OR_RETURN(copy->host, driver.Download(copy->device, type));
    return absl::OkStatus();
  };
  GW_RETURN_IF_ERROR(plugin.Use(Plugin::Pace::kRun, download, stop));
  value.host = copy->host;
  return absl::OkStatus();
}

}  // namespace gradwire
