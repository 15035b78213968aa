// Making and splitting groups. The collectives are in collectives.cpp.
#include "backend.h"

#include <openreg/device.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace openreg::distributed {
namespace {

c10::intrusive_ptr<c10d::Store> part_of(const c10::intrusive_ptr<c10d::Store>& store,
                                        const std::string& name) {
  return c10::make_intrusive<c10d::PrefixStore>(name, store);
}

}  // namespace

Backend::Backend(c10::DeviceType device_type, Connect connect,
                 const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, Timeout timeout)
    : c10d::Backend(rank, size),
      device_type_(device_type),
      connect_(connect),
      store_(part_of(store, c10::DeviceTypeName(device_type, true))),
      communicator_(connect(store_, rank, size, timeout), timeout) {}

c10::intrusive_ptr<c10d::ProcessGroup> Backend::new_group(
    Connect connect, const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
    Timeout timeout) {
  using Type = c10d::ProcessGroup::BackendType;
  auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
  // A group holds one backend of each type.
  for (const auto& [device_type, type] :
       {std::pair(c10::kCPU, Type::GLOO), std::pair(kDeviceType, Type::CUSTOM)}) {
    auto backend = c10::make_intrusive<Backend>(device_type, connect, store, rank, size, timeout);
    backend->group_ = c10::weak_intrusive_ptr<c10d::ProcessGroup>(group);
    group->setBackend(device_type, type, backend);
  }
  group->setDefaultBackend(Type::CUSTOM);
  return group;
}

// init_process_group gives its `device_id` only to the group that ours replaces, and to this call.
void Backend::eagerConnectSingleDevice(at::Device device) {
  setBoundDeviceId(device);
  if (const auto group = group_.lock()) group->setBoundDeviceId(device);
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), communicator_.timeout);
}

void Backend::setGroupUid(const std::string& name) {
  c10d::Backend::setGroupUid(name);
  communicator_.group_name = name;
}

// The store on offer goes by the new group's name, which differs between ranks once one has been
// left out of an earlier group.
c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>&,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  const auto own = std::ranges::find(ranks, getRank());
  if (own == ranks.end()) return nullptr;
  const auto store = part_of(store_, "split " + c10::Join(",", ranks));
  return c10::make_intrusive<Backend>(device_type_, connect_, store, own - ranks.begin(),
                                      ranks.size(), options->timeout);
}

Backend::Handle Backend::issued(Handle work) {
  if (coalesced_) coalesced_->push_back(work);
  return work;
}

Backend::Handle Backend::endCoalescing() {
  TORCH_CHECK(coalesced_, "Coalescing has not begun. Call _start_coalescing first.");
  return c10::make_intrusive<CoalescedWork>(*std::exchange(coalesced_, std::nullopt));
}

}  // namespace openreg::distributed
