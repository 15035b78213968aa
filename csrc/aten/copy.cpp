// Copies to, from and between devices.
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/copy_native.h>
#include <openreg/boxed.h>
#include <openreg/host_views.h>
#include <openreg/runtime_kernels.h>

#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "../runtime/thread_state.h"
#include "host_copies.h"

namespace openreg {
namespace {

using at::Tensor;

// Whether one run of bytes can be moved as it is.
bool is_plain_copy(const Tensor& to, const Tensor& from) {
  return to.dtype() == from.dtype() && to.is_conj() == from.is_conj() &&
         to.is_neg() == from.is_neg() && to.sizes() == from.sizes() && to.numel() > 0 &&
         ((to.is_contiguous() && from.is_contiguous()) ||
          (to.strides() == from.strides() && to.is_non_overlapping_and_dense()));
}

OpenregCopyKind direction(const Tensor& to) {
  return to.is_cpu() ? OPENREG_DEVICE_TO_HOST : OPENREG_HOST_TO_DEVICE;
}

// Queues the copy if its host side is pinned. That memory is then not reused before the copy ends.
bool try_queue(const Launch& launch, const Tensor& to, const Tensor& from) {
  const Tensor& host = to.is_cpu() ? to : from;
  if (!host.is_cpu() || !is_plain_copy(to, from)) return false;
  void* target = to.mutable_data_ptr();
  const c10::DataPtr& memory = host.storage().data_ptr();
  if (!pinned_allocator()->record_event(memory.get(), memory.get_context(), launch.stream())) {
    return false;
  }
  check(driver().copy(launch.device().index(), target, from.const_data_ptr(), to.nbytes(),
                      direction(to), native_stream(launch.stream())));
  return true;
}

void copy_unmapped(const Launch& launch, Tensor& to, const Tensor& from) {
  const bool plain = is_plain_copy(to, from);
  const c10::DeviceIndex device = launch.device().index();
  if (plain && to.device() == from.device()) {
    at::assert_no_partial_overlap(to, from);
    void* target = to.mutable_data_ptr();
    if (target == from.const_data_ptr()) return;
    check(driver().copy(device, target, from.const_data_ptr(), to.nbytes(),
                        OPENREG_DEVICE_TO_DEVICE, native_stream(launch.stream())));
  } else if (plain && (to.is_cpu() || from.is_cpu())) {
    launch.wait();
    check(driver().copy(device, to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes(),
                        direction(to), nullptr));
  } else {
    HostCopies copies(launch);
    Tensor host = copies.copy(to);
    at::native::copy_(host, copies.copy(from));
    copies.write_back();
  }
}

}  // namespace

Tensor& RuntimeKernels::copy_(Tensor& self, const Tensor& src, bool non_blocking) {
  // ATen's own copy_ settles these without touching the source's memory.
  if (self._is_zerotensor() || src._is_zerotensor()) return at::native::copy_(self, src);
  for (const Tensor* side : {&std::as_const(self), &src}) {
    TORCH_CHECK(side->is_cpu() || side->is_privateuseone(), "Cannot copy from ", src.device(),
                " to ", self.device(), ". Go through the CPU with .cpu().");
  }

  static const Op op("aten::copy_", "", DeviceCheck::NoCheck, {Kind::Cpp});
  const Launch launch(op, self, src, non_blocking);
  if (non_blocking && !is_sanitizing && launch.kind() == Kind::Cpp && try_queue(launch, self, src))
    return self;
  if (launch.kind() == Kind::Captured) {
    boxed<void>(launch, self, src, non_blocking);
  } else if (host_offset()) {
    HostViews views(launch);
    launch.thread().lending = false;  // so that a full device can still be copied from
    at::native::copy_(const_cast<Tensor&>(views.view(self)), views.view(src));
  } else {
    copy_unmapped(launch, self, src);
  }
  return self;
}

bool RuntimeKernels::is_conversion(const Tensor& self, const Tensor& src) {
  const auto shows_its_bytes = [](const Tensor& tensor) {
    return !tensor.is_conj() && !tensor.is_neg() && !tensor._is_zerotensor();
  };
  // Overlapping operands stay with the runtime, which raises PyTorch's errors for them.
  return self.device() == src.device() && !is_plain_copy(self, src) && shows_its_bytes(self) &&
         shows_its_bytes(src) && at::has_internal_overlap(self) != at::MemOverlap::Yes &&
         at::get_overlap_status(self, src) != at::MemOverlapStatus::Partial;
}

Tensor RuntimeKernels::_copy_from(const Tensor& src, const Tensor& dst, bool non_blocking) {
  return copy_(const_cast<Tensor&>(dst), src, non_blocking);
}

Tensor RuntimeKernels::_copy_from_and_resize(const Tensor& src, const Tensor& dst) {
  return _copy_from(src, dst.resize_(src.sizes()), /*non_blocking=*/false);
}

at::Scalar RuntimeKernels::_local_scalar_dense(const Tensor& self) {
  static const Op op("aten::_local_scalar_dense", "", DeviceCheck::ExactSame, {Kind::Cpp});
  const Launch launch(op, self);
  if (host_offset()) return at::native::_local_scalar_dense_cpu(HostViews(launch).view(self));
  return at::native::_local_scalar_dense_cpu(HostCopies(launch).copy(self));
}

}  // namespace openreg
