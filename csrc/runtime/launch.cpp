#include <ATen/EmptyTensor.h>
#include <openreg/launch.h>

#include <ranges>

#include "dtypes.h"
#include "kernel_mode.h"
#include "observers.h"
#include "thread_state.h"

namespace openreg {
namespace {

bool may_stay_where_it_is(const c10::TensorImpl& tensor, Placement placement) {
  switch (placement) {
    case Placement::DeviceOnly:
      return false;
    case Placement::CpuScalar:
      return tensor.is_cpu() && tensor.dim() == 0;
    case Placement::AnyScalar:
      return tensor.dim() == 0;
    case Placement::Cpu:
      return tensor.is_cpu();
    case Placement::Anywhere:
      return true;
  }
  return false;
}

// A storage can be shrunk or freed under its tensors, as FSDP does.
void check_fits_storage(const c10::TensorImpl& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kNoOwnBytes(
      {DispatchKey::NestedTensor, DispatchKey::ZeroTensor, DispatchKey::Python});
  const c10::Storage& storage = tensor.unsafe_storage();
  if (!storage || tensor.key_set().has_any(kNoOwnBytes) || tensor.numel() == 0) return;
  const size_t end =
      tensor.is_contiguous()
          ? (tensor.storage_offset() + tensor.numel()) * tensor.itemsize()
          : at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                             tensor.storage_offset());
  TORCH_CHECK(end <= storage.nbytes(), "A tensor of shape ", tensor.sizes(), " needs ", end,
              " bytes, but its storage was resized to ", storage.nbytes(),
              " bytes. Grow it back first.");
}

}  // namespace

Launch::Launch(const Op& op, c10::ArrayRef<c10::IValue> boxed_args) : op_(op) {
  for (uint32_t position = 0; position < boxed_args.size(); ++position) {
    collect_boxed(position, boxed_args[position]);
  }
  begin();
}

void Launch::collect_boxed(uint32_t position, const c10::IValue& value) {
  if (value.isTensor()) {
    collect(position, value.toTensor());
  } else if (value.isBool() || value.isInt()) {
    collect(position, value.isInt() || value.toBool());
  } else if (value.isDevice()) {
    collect(position, std::optional(value.toDevice()));
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) collect_boxed(position, item);
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) collect_boxed(position, item);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) collect_boxed(position, entry.value());
  }
}

void Launch::collect(uint32_t position, const at::TensorList& tensors) {
  for (const at::Tensor& tensor : tensors) collect(position, tensor);
}

void Launch::collect(uint32_t position, const at::ITensorListRef& tensors) {
  for (const at::Tensor& tensor : tensors) collect(position, tensor);
}

void Launch::collect(uint32_t position, const c10::List<std::optional<at::Tensor>>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) collect(position, tensors.get(i));
}

void Launch::begin() {
  initialize();
  find_device();
  for (const Operand& operand : operands_) check_fits_storage(*operand.tensor);
  kind_ = op_.kind(kernel_mode());
  thread_ = &thread_state;
  previous_device_ = std::exchange(thread_->device, device_);
  was_lending_ = std::exchange(thread_->lending, false);
  if (is_observed()) tell_observers();
}

void Launch::tell_observers() {
  const std::vector<Observer*>* all = observers;
  if (!all) return;
  try {
    if (std::ranges::any_of(*all, [&](Observer* observer) { return observer->captures(*this); })) {
      kind_ = Kind::Captured;
      return;
    }
    for (size_t told = 0; told < all->size(); ++told) {
      (*all)[told]->begin(*this);
      observers_ = {all->data(), told + 1};
    }
  } catch (...) {
    end();
    throw;
  }
}

Launch::~Launch() noexcept(false) {
  end();
  if (C10_LIKELY(observers_.empty()) || std::uncaught_exceptions() > 0) return;
  for (Observer* observer : observers_) observer->raise_findings();
}

void Launch::end() {
  for (Observer* observer : observers_ | std::views::reverse) observer->end(*this);
  thread_->device = previous_device_;
  thread_->lending = was_lending_;
}

void Launch::find_device() {
  const Operand* anchor = nullptr;
  for (const Operand& operand : operands_) {
    c10::TensorImpl& tensor = *operand.tensor;
    const c10::Device device = tensor.device();
    if (device.type() == kDeviceType) {
      check_dtype(tensor.dtype().toScalarType(), &op_);
      if (device_ == -1) device_ = device.index();
      spans_devices_ |= device_ != device.index();
    }
    if (may_stay_where_it_is(tensor, op_.parameter(operand.position).placement)) continue;
    if (!anchor) anchor = &operand;
    if (device != anchor->tensor->device()) refuse_devices(*anchor, operand);
  }
  if (C10_LIKELY(device_ != -1)) return;
  // With no operand on the device, only a generator can have brought the op here.
  TORCH_CHECK(operands_.empty(), "Expected a '", operands_[0].tensor->device_type(),
              "' device type for generator but found '", kDeviceType, "'");
  device_ = current_device();
}

void Launch::wait() const {
  synchronize(make_stream(device_, thread_->stream_ids[device_]));
  if (!spans_devices_) return;
  for (const Operand& operand : operands_) {
    if (operand.tensor->is_privateuseone())
      synchronize(current_stream(operand.tensor->get_device()));
  }
}

void note_without_launch(const Op& op) {
  initialize();
  if (is_observed()) const Launch launch(op);
}

void Launch::refuse_devices(const Operand& first, const Operand& second) const {
  const auto& arguments = op_.handle().schema().arguments();
  const c10::Device one = first.tensor->device();
  const c10::Device other = second.tensor->device();
  const std::string& second_name = arguments[second.position].name();
  // The wording is CUDA's, which test suites match.
  std::string remedy = "Move one with .to().";
  if (second_name == "indices" && op_.parameter(second.position).placement == Placement::Cpu) {
    remedy = c10::str(
        "The indices should be either on cpu or on the same device as the indexed tensor (", one,
        ").");
  } else if (arguments[second.position].is_out()) {
    remedy = c10::str("Expected out tensor to have device ", one, ", but got ", other, " instead.");
  }
  TORCH_CHECK(false, "Expected all tensors to be on the same device, but found at least two ",
              "devices, ", one, " and ", other, "! In ", op_.name(), ", '",
              arguments[first.position].name(), "' is on ", one, " and '", second_name, "' is on ",
              other, ". ", remedy);
}

}  // namespace openreg
