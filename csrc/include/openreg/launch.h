// Every kernel and copy, of any kind, runs inside a Launch. It knows the op, its stream, and what
// it reads and writes. It checks the operands' devices and makes theirs the current one.
#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <openreg/device.h>
#include <openreg/op.h>

namespace openreg {

class Observer;
struct ThreadState;

struct Operand {
  c10::TensorImpl* tensor;
  uint32_t position;  // of its argument in the schema
  bool written;
};

class OPENREG_API Launch {
 public:
  // Takes the op's arguments in schema order.
  template <class... Args>
  explicit Launch(const Op& op, const Args&... args) : op_(op) {
    [[maybe_unused]] uint32_t position = 0;
    (collect(position++, args), ...);
    begin();
  }
  Launch(const Op& op, c10::ArrayRef<c10::IValue> boxed_args);
  Launch(const Launch&) = delete;
  // Throws if an observer has found fault with what the kernel did.
  ~Launch() noexcept(false);

  const Op& op() const { return op_; }
  Kind kind() const { return kind_; }
  c10::Device device() const { return {kDeviceType, device_}; }
  c10::Stream stream() const { return current_stream(device_); }
  c10::ArrayRef<Operand> operands() const { return operands_; }
  ThreadState& thread() const { return *thread_; }

  // False for an op that only calls others, each in a launch of its own.
  bool runs_kernel() const { return kind_ != Kind::Portable && kind_ != Kind::Decompose; }

  // Whether the argument at `position` is a bool that is true, or an optional size that is given.
  bool is_set(uint32_t position) const { return switches_ & bit(position); }

  // For kernels that run on the host: waits for earlier work on the operands' current streams.
  void wait() const;

 private:
  static uint32_t bit(uint32_t position) { return position < 32 ? 1u << position : 0; }

  template <class T>
  void collect(uint32_t, const T&) {}
  void collect(uint32_t position, const bool& value) { switches_ |= value * bit(position); }
  void collect(uint32_t position, const std::optional<c10::SymInt>& size) {
    collect(position, size.has_value());
  }
  void collect(uint32_t position, const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    operands_.push_back({tensor.unsafeGetTensorImpl(), position, op_.parameter(position).written});
  }
  void collect(uint32_t position, const std::optional<at::Tensor>& tensor) {
    if (tensor) collect(position, *tensor);
  }
  void collect(uint32_t, const std::optional<c10::Device>& device) {
    if (device && device->type() == kDeviceType) device_ = checked_device(device->index());
  }
  void collect(uint32_t position, const at::TensorList& tensors);
  void collect(uint32_t position, const at::ITensorListRef& tensors);
  void collect(uint32_t position, const c10::List<std::optional<at::Tensor>>& tensors);
  void collect_boxed(uint32_t position, const c10::IValue& value);

  void begin();
  void find_device();
  void tell_observers();
  void end();
  [[noreturn]] void refuse_devices(const Operand& first, const Operand& second) const;

  const Op& op_;
  c10::SmallVector<Operand, 8> operands_;
  ThreadState* thread_ = nullptr;
  // Those that have been told of this launch.
  c10::ArrayRef<Observer*> observers_;
  uint32_t switches_ = 0;
  c10::DeviceIndex device_ = -1;
  c10::DeviceIndex previous_device_ = -1;
  Kind kind_ = Kind::Fallback;
  bool was_lending_ = false;
  bool spans_devices_ = false;
};

// For an op that touches no elements, such as a view. It gets a launch only while a tool is
// watching.
OPENREG_API void note_without_launch(const Op& op);

}  // namespace openreg
