// torch.distributed's table of collectives, for one type of device. Each checks its arguments as
// NCCL does, and says what moves where.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "communicator.h"

namespace openreg::distributed {

// Connects the ranks of a new group with Gloo. See openreg_sdk/gloo.py.
using Connect = c10::intrusive_ptr<c10d::Backend> (*)(const c10::intrusive_ptr<c10d::Store>& store,
                                                      int rank, int size, Timeout timeout);

class Backend final : public c10d::Backend {
 public:
  using Handle = c10::intrusive_ptr<c10d::Work>;
  using Lists = std::vector<Tensors>;

  Backend(c10::DeviceType device_type, Connect connect,
          const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, Timeout timeout);

  // A group with one backend for the device and one for the CPU. They are independent, as NCCL and
  // Gloo are, so that a thread can save a checkpoint while another trains.
  static c10::intrusive_ptr<c10d::ProcessGroup> new_group(
      Connect connect, const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
      Timeout timeout);

  const std::string getBackendName() const override { return c10::get_privateuse1_backend(); }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setGroupUid(const std::string& name) override;
  void setTimeout(Timeout timeout) override { communicator_.timeout = timeout; }
  void setSequenceNumberForGroup() override {}  // every rank counts from zero
  uint64_t getSequenceNumberForGroup() override { return communicator_.collectives_so_far(); }
  void eagerConnectSingleDevice(at::Device device) override;
  void shutdown() override { communicator_.shutdown(); }
  void abort() override { communicator_.abort(); }

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;

  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override { coalesced_.emplace(); }
  Handle endCoalescing() override;

  Handle barrier(const c10d::BarrierOptions& options) override;
  Handle broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  Handle allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  Handle allreduce_coalesced(Tensors& tensors,
                             const c10d::AllreduceCoalescedOptions& options) override;
  Handle reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;

  Handle allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  Handle allgather_coalesced(Lists& outputs, Tensors& inputs,
                             const c10d::AllgatherOptions& options) override;
  Handle _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Handle allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  Handle gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  Handle scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
#ifdef C10D_BACKEND_HAS_HOOKS  // torch 2.14 and newer
  Handle gather_single(at::Tensor& output, at::Tensor& input,
                       const c10d::GatherOptions& options) override;
#endif

  Handle reduce_scatter(Tensors& outputs, Lists& inputs,
                        const c10d::ReduceScatterOptions& options) override;
  Handle _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const c10d::ReduceScatterOptions& options) override;
  Handle reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::ReduceScatterOptions& options) override;

  Handle alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  Handle alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_splits,
                       std::vector<int64_t>& input_splits,
                       const c10d::AllToAllOptions& options) override;

  Handle send(Tensors& tensors, int peer, int tag) override;
  Handle recv(Tensors& tensors, int peer, int tag) override;
  Handle recvAnysource(Tensors& tensors, int tag) override;

 private:
  template <class Options>
  Handle run(Collective collective, const Options& options) {
    return issued(communicator_.run(std::move(collective), options));
  }
  Handle issued(Handle work);

  const c10::DeviceType device_type_;
  const Connect connect_;
  const c10::intrusive_ptr<c10d::Store> store_;
  Communicator communicator_;
  c10::weak_intrusive_ptr<c10d::ProcessGroup> group_{c10::intrusive_ptr<c10d::ProcessGroup>()};
  std::optional<std::vector<Handle>> coalesced_;
};

}  // namespace openreg::distributed
