// Shows a launch's device operands to ATen's CPU kernels, copying nothing.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/flat_hash_map.h>
#include <openreg/launch.h>

namespace openreg {

// While it lives, CPU allocations on this thread come from the device, so that results are born
// there. Needs a driver with host mapping.
class OPENREG_API HostViews {
 public:
  explicit HostViews(const Launch& launch);
  HostViews(const HostViews&) = delete;
  ~HostViews();

  // A CPU tensor over the same memory, or `tensor` itself if it is not on the device. Views keep
  // their operands' identity and share storages as those do, so ATen's overlap checks still work.
  const at::Tensor& view(const at::Tensor& tensor);

  // Carries resizes of written operands back to the device tensors.
  void write_back();

  // Turns a CPU kernel's result into a device tensor.
  void adopt(at::Tensor& result);

  const Launch& launch() const { return launch_; }

  struct Slot;

 private:
  template <class T>
  Slot* find(const T* wanted, T* Slot::* member) const;
  void extend_index();
  void take_back_growth(const c10::TensorImpl& device_tensor);

  // For sparse and nested tensors, whose dense members are viewed one by one.
  struct Compounds;
  const at::Tensor& view_compound(const c10::TensorImpl& source);
  void write_back_compound(c10::TensorImpl& target);
  void adopt_compound(at::Tensor& result);

  const Launch& launch_;
  std::vector<std::unique_ptr<Slot>>& spare_;
  const ptrdiff_t host_offset_;
  c10::impl::ExcludeDispatchKeyGuard plain_cpu_dispatch_;
  c10::SmallVector<Slot*, 8> slots_;
  std::unique_ptr<Compounds> compounds_;
  // By device tensor and by device storage. Built only when there are too many slots to scan.
  std::unique_ptr<ska::flat_hash_map<const void*, Slot*>> index_;
};

// A CPU generator whose numbers depend only on the device generator's seed and offset, which it
// advances. Without `generator`, the device's default one is used.
OPENREG_API at::Generator host_generator(const std::optional<at::Generator>& generator,
                                         c10::Device device);

}  // namespace openreg
