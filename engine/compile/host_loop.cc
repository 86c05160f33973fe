// The loop that any device can run: the host calls the plan of the body, trip after trip.

#include "engine/compile/device.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

class HostLoop : public LoopPlan {
 public:
  HostLoop(LoopBody body, std::unique_ptr<const Plan> trip)
      : body_(std::move(body)), trip_(std::move(trip)) {}

  absl::StatusOr<int64_t> Run(absl::Span<const Tensor* const> inputs, absl::Span<Tensor> outputs,
                              int64_t trips, const std::stop_token& stop) const override {
    std::vector<Tensor> in(inputs.size());
    std::vector<const Tensor*> arguments;
    for (int32_t i = 0; i < body_.input_count(); ++i) {
      GW_ASSIGN_OR_RETURN(in[i], body_.is_fixed(i) ? Sealed(*inputs[i]) : *inputs[i]);
      arguments.push_back(&in[i]);
    }
    std::vector<Tensor> out(outputs.size());
    int64_t trip = 0;
    do {
      const int64_t row = body_.RowOf(trip, trips);
      for (int32_t i = body_.carried; !body_.is_fixed(i); ++i) {
        in[i] = inputs[i]->Rows(row, 1).Reshaped(body_.input_type(i).shape);
      }
      for (int32_t i = body_.carried; i < body_.output_count(); ++i) {
        out[i] = outputs[i].Rows(row, 1).Reshaped(body_.output_type(i).shape);
      }
      GW_RETURN_IF_ERROR(trip_->Run(arguments, absl::MakeSpan(out), stop));
      // Two tensors take turns at each carried value. The first one is the caller's.
      for (int32_t i = 0; i < body_.carried; ++i) {
        std::swap(in[i], out[i]);
        if (trip == 0) out[i] = Tensor();
      }
    } while (++trip < trips &&
             (body_.ends != LoopBody::Ends::kWhenFalse || in[0].values<bool>()[0]));
    std::move(in.begin(), in.begin() + body_.carried, outputs.begin());
    return trip;
  }

  const PlanCost& cost() const override { return trip_->cost(); }
  int64_t Footprint() const override { return trip_->Footprint() + body_.program->Footprint(); }

 private:
  // A view that cannot change while it lives, so that a matrix is packed once for all the trips.
  static absl::StatusOr<Tensor> Sealed(const Tensor& tensor) {
    if (tensor.buffer().sealed() || !IsFloat(tensor.dtype())) return tensor;
    const auto owner = std::make_shared<Tensor>(tensor);  // A device's launch may outlast the call.
    GW_ASSIGN_OR_RETURN(Tensor view, Tensor::Borrow(tensor.type(), tensor.bytes(), owner));
    view.buffer().Seal();
    return view;
  }

  LoopBody body_;
  std::unique_ptr<const Plan> trip_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<const LoopPlan>> Device::CompileLoop(const LoopBody& body,
                                                                    uint64_t owner) {
  GW_ASSIGN_OR_RETURN(std::unique_ptr<const Plan> trip, Compile(body.program, {.owner = owner}));
  return std::make_unique<HostLoop>(body, std::move(trip));
}

}  // namespace gradwire
