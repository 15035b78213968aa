#include "late_activation.h"

#include <openreg/device.h>
#include <torch/csrc/autograd/engine.h>

namespace openreg {
namespace {

using torch::autograd::Engine;

// Names the engine's protected members. PyTorch has no public way to ask about its threads.
struct EngineMembers : Engine {
  static constexpr auto kPool = &EngineMembers::thread_pool_shared_;
  static constexpr auto kQueues = &EngineMembers::device_ready_queues_;
  static constexpr auto kStart = &EngineMembers::start_device_threads;
};

}  // namespace

void start_missed_autograd_threads() {
  Engine& engine = Engine::get_default_engine();
  const bool has_run = engine.*EngineMembers::kPool != nullptr;
  const size_t threads = (engine.*EngineMembers::kQueues).size();
  if (!has_run || threads >= static_cast<size_t>(device_count())) return;
  TORCH_CHECK(threads == 0, "Autograd has already started its threads for another accelerator. ",
              "Import ", c10::get_privateuse1_backend(), " before the first backward().");
  (engine.*EngineMembers::kStart)();
}

}  // namespace openreg
