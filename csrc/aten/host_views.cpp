#include <c10/core/CPUAllocator.h>
#include <openreg/reference.h>

#include "../runtime/dtypes.h"
#include "../runtime/lending_allocator.h"
#include "../runtime/thread_state.h"
#include "parts.h"
#include "transfer.h"

namespace openreg {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

// Above this many operands, lookups go through a hash map.
constexpr size_t kMaxScanned = 16;
constexpr size_t kMaxSpareSlots = 4096;

// The ops that a CPU kernel calls are its own business: no autograd and no CPU autocast.
constexpr DispatchKeySet kWrapperKeys =
    c10::autograd_dispatch_keyset_with_ADInplaceOrView | DispatchKeySet(DispatchKey::AutocastCPU);

constexpr DispatchKeySet kLazyBits({DispatchKey::Conjugate, DispatchKey::Negative});

}  // namespace

struct ViewImpl final : c10::TensorImpl {
  explicit ViewImpl(c10::Storage storage)
      : TensorImpl(VIEW, std::move(storage), kHostKeys, caffe2::TypeMeta::Make<float>()) {}

  void mirror(const c10::TensorImpl& source) {
    copy_generic_tensor_metadata(&source, this);
    device_opt_ = c10::Device(c10::kCPU);
    key_set_ = kHostKeys | (source.key_set() & kLazyBits);
    mirror_requires_grad(*this, source);
  }

  // set_storage_keep_dtype would do, at the price of two atomic operations.
  static void relabel(c10::TensorImpl& tensor, c10::Device device) {
    tensor._change_backend_component_keys(device);
    tensor.*(&ViewImpl::device_opt_) = device;
  }

  static constexpr DispatchKeySet kHostKeys{DispatchKey::CPU, DispatchKey::AutogradCPU,
                                            DispatchKey::ADInplaceOrView, DispatchKey::AutocastCPU};
};

namespace {

c10::StorageImpl* storage_of(const c10::TensorImpl& tensor) {
  return tensor.unsafe_storage().unsafeGetStorageImpl();
}

bool same_layout(const c10::TensorImpl& a, const c10::TensorImpl& b) {
  return a.storage_offset() == b.storage_offset() && a.sizes() == b.sizes() &&
         a.strides() == b.strides() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

}  // namespace

// A host tensor and a host storage. Making them costs more than a small op, so they are recycled.
struct HostViews::Slot {
  c10::Storage storage{c10::Storage::use_byte_size_t(), 0, c10::DataPtr(), c10::GetCPUAllocator()};
  at::Tensor tensor = at::detail::make_tensor<ViewImpl>(storage);
  ViewImpl* const impl = static_cast<ViewImpl*>(tensor.unsafeGetTensorImpl());

  c10::TensorImpl* device_tensor = nullptr;
  // Null if the tensor uses the storage of an earlier slot.
  c10::StorageImpl* device_storage = nullptr;

  c10::StorageImpl& host_storage() const { return *storage.unsafeGetStorageImpl(); }

  // Returns false if the kernel kept the view, which then has to keep the device memory alive.
  bool release() {
    const bool unshared = tensor.unsafeGetTensorImpl() == impl && tensor.use_count() == 1;
    if (unshared && storage_of(*impl) != &host_storage()) impl->set_storage_keep_dtype(storage);
    c10::DataPtr& memory = host_storage()._mutable_data_ptr_no_checks();
    if (unshared && storage.use_count() == 2) {
      memory.clear();
      return true;
    }
    if (device_storage && !memory.get_context()) {
      const auto drop = [](void* kept) { delete static_cast<c10::Storage*>(kept); };
      auto* kept =
          new c10::Storage(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(device_storage));
      memory = c10::DataPtr(memory.get(), kept, drop, c10::kCPU);
    }
    return false;
  }
};

struct HostViews::Compounds {
  struct View {
    Parts device_parts;
    at::Tensor tensor;
  };
  std::unordered_map<const c10::TensorImpl*, View> views;
};

namespace {
thread_local std::vector<std::unique_ptr<HostViews::Slot>> spare_slots;
}

HostViews::HostViews(const Launch& launch)
    : launch_(launch),
      spare_(spare_slots),
      host_offset_(*host_offset()),
      plain_cpu_dispatch_(kWrapperKeys) {
  prepare_operands(launch);
  launch.thread().lending = true;
}

HostViews::~HostViews() {
  launch_.thread().lending = false;
  compounds_.reset();
  // Last first, so that a borrowed storage is given back before its owner is looked at.
  while (!slots_.empty()) {
    std::unique_ptr<Slot> slot(slots_.pop_back_val());
    if (slot->release() && spare_.size() < kMaxSpareSlots) spare_.push_back(std::move(slot));
  }
}

const at::Tensor& HostViews::view(const at::Tensor& tensor) {
  c10::TensorImpl& source = *tensor.unsafeGetTensorImpl();
  if (!source.is_privateuseone()) return tensor;
  if (C10_UNLIKELY(!is_dense(source))) return view_compound(source);
  if (Slot* seen = find(&source, &Slot::device_tensor)) return seen->tensor;
  c10::StorageImpl& device_storage = *storage_of(source);
  const Slot* owner = find(&device_storage, &Slot::device_storage);

  if (spare_.empty()) spare_.push_back(std::make_unique<Slot>());
  Slot& slot = *slots_.emplace_back(spare_.back().release());
  spare_.pop_back();

  slot.device_tensor = &source;
  slot.device_storage = owner ? nullptr : &device_storage;
  slot.impl->mirror(source);
  if (owner) {
    slot.impl->set_storage_keep_dtype(owner->storage);
  } else {
    auto* address = static_cast<char*>(const_cast<void*>(device_storage.data()));
    c10::StorageImpl& host = slot.host_storage();
    host.set_data_ptr_noswap({address ? address + host_offset_ : nullptr, c10::kCPU});
    host.unsafe_set_nbytes(device_storage.nbytes());
    host.set_resizable(device_storage.resizable());
  }
  if (slots_.size() > kMaxScanned) extend_index();
  return slot.tensor;
}

template <class T>
HostViews::Slot* HostViews::find(const T* wanted, T* Slot::* member) const {
  if (index_) {
    const auto found = index_->find(wanted);
    return found == index_->end() ? nullptr : found->second;
  }
  for (Slot* slot : slots_) {
    if (slot->*member == wanted) return slot;
  }
  return nullptr;
}

void HostViews::extend_index() {
  const size_t first_new = index_ ? slots_.size() - 1 : 0;
  if (!index_) index_ = std::make_unique<ska::flat_hash_map<const void*, Slot*>>();
  for (Slot* slot : c10::ArrayRef<Slot*>(slots_).slice(first_new)) {
    index_->emplace(slot->device_tensor, slot);
    if (slot->device_storage) index_->emplace(slot->device_storage, slot);
  }
}

void HostViews::take_back_growth(const c10::TensorImpl& device_tensor) {
  c10::StorageImpl& device_storage = *storage_of(device_tensor);
  const Slot* owner = find(&device_storage, &Slot::device_storage);
  // A view owns no memory, unless the kernel has grown it.
  if (!owner || !owner->host_storage().data_ptr().get_context()) return;
  const bool was_lent = reclaim(owner->host_storage(), device_storage, device_tensor.get_device());
  TORCH_INTERNAL_ASSERT(was_lent);
}

void HostViews::write_back() {
  for (const Operand& operand : launch_.operands()) {
    c10::TensorImpl& target = *operand.tensor;
    if (!operand.written || !target.is_privateuseone()) continue;
    if (C10_UNLIKELY(!is_dense(target))) {
      write_back_compound(target);
      continue;
    }
    const Slot& slot = *find(&target, &Slot::device_tensor);
    const c10::TensorImpl& host = *slot.tensor.unsafeGetTensorImpl();
    take_back_growth(target);
    const Slot* owner = find(storage_of(target), &Slot::device_storage);
    if (!owner || storage_of(host) != &owner->host_storage()) {
      // The kernel pointed its output at other memory, as set_() does.
      at::Tensor moved = alias_on(host, host.storage());
      adopt(moved);
      target.set_storage_keep_dtype(moved.storage());
    }
    if (!same_layout(target, host)) take_layout(target, host);
  }
}

void HostViews::adopt(at::Tensor& result) {
  if (!result.defined()) return;
  c10::TensorImpl& impl = *result.unsafeGetTensorImpl();
  if (C10_UNLIKELY(!is_dense(impl))) return adopt_compound(result);
  check_dtype(impl.dtype().toScalarType(), &launch_.op());
  c10::StorageImpl& storage = *storage_of(impl);
  const c10::Device device = launch_.device();

  if (result.use_count() == 1 && impl.unsafe_storage().use_count() == 1 &&
      reclaim(storage, storage, device.index())) {
    ViewImpl::relabel(impl, device);
    return;
  }
  for (const Slot* slot : slots_) {
    if (&slot->host_storage() != &storage) continue;
    result = alias_on(impl, slot->device_tensor->storage());
    return;
  }
  result = upload_result(impl, device);
}

const at::Tensor& HostViews::view_compound(const c10::TensorImpl& source) {
  if (!compounds_) compounds_ = std::make_unique<Compounds>();
  auto& views = compounds_->views;
  if (const auto seen = views.find(&source); seen != views.end()) return seen->second.tensor;
  const Parts device_parts(source);
  Parts host_parts = device_parts;
  for (at::Tensor& member : host_parts.members) member = view(member);
  const Compounds::View made{device_parts, host_parts.assemble()};
  mirror_requires_grad(*made.tensor.unsafeGetTensorImpl(), source);
  return views.emplace(&source, made).first->second.tensor;
}

void HostViews::write_back_compound(c10::TensorImpl& target) {
  const auto& [device_parts, host] = compounds_->views.at(&target);
  for (const at::Tensor& member : device_parts.members)
    take_back_growth(*member.unsafeGetTensorImpl());
  Parts parts(*host.unsafeGetTensorImpl());
  for (at::Tensor& member : parts.members) adopt(member);
  parts.assign_to(target);
}

void HostViews::adopt_compound(at::Tensor& result) {
  Parts parts(*result.unsafeGetTensorImpl());
  result.reset();  // so that each member has one owner, and can be adopted without a copy
  for (at::Tensor& member : parts.members) adopt(member);
  // Metadata must not stay in the device memory that it was born in.
  launch_.thread().lending = false;
  for (at::Tensor& metadata : parts.host_metadata) metadata = metadata.clone();
  launch_.thread().lending = true;
  result = parts.assemble();
}

namespace detail {

HostList to_host(HostViews& views, const at::ITensorListRef& tensors) {
  HostList list;
  list.tensors.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) list.tensors.push_back(views.view(tensor));
  return list;
}

c10::List<std::optional<at::Tensor>> to_host(HostViews& views,
                                             const c10::List<std::optional<at::Tensor>>& tensors) {
  c10::List<std::optional<at::Tensor>> list;
  list.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::optional<at::Tensor> tensor = tensors.get(i);
    list.push_back(to_host(views, tensor));
  }
  return list;
}

}  // namespace detail
}  // namespace openreg
