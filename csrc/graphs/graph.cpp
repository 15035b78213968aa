#include "graph.h"

#include <ATen/core/GraphImplInterface.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <fstream>

#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "../runtime/thread_state.h"
#include "capture.h"

namespace openreg {
namespace {

constexpr c10::DispatchKeySet kAboveKernels = c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                              c10::autocast_dispatch_keyset | c10::python_ks;

class Graph final : public at::GraphImplInterface {
 public:
  ~Graph() override {
    if (!is_in_bad_fork()) reset();
  }

  // No call here is unsafe for another thread's capture, so the modes are all alike.
  void capture_begin(PoolId pool, at::GraphCaptureMode) override {
    initialize();
    TORCH_CHECK(!capture_ && !recording_, "This Graph already owns a captured graph. To capture ",
                "a new one, call reset() or create a new instance.");
    pool_ = pool == kCommonPool ? new_pool_id() : pool;
    capture_ = begin_capture(pool_);
    device_ = capture_->origin().device_index();
    device_cache().add_pool_users(pool_, 1);
    report_capture(true);
  }

  void capture_end() override {
    TORCH_CHECK(capture_, "Called capture_end() without capture_begin().");
    TORCH_CHECK(current_stream() == capture_->origin(),
                "Capture must end on the same stream it began on.");
    finish();
  }

  void instantiate() override { check_captured("instantiate"); }

  void replay() override {
    check_captured("replay");
    const c10::DeviceGuard guard(c10::Device(kDeviceType, device_));
    const c10::Stream stream = current_stream();
    TORCH_CHECK(!is_capturing(stream), "Cannot replay a graph while capturing another.");
    for (const auto& [key, input] : recording_->inputs) {
      TORCH_CHECK(input.storage.data() == input.address, "A tensor that this graph uses has been ",
                  "resized since the capture, and so has moved. Capture the graph again.");
    }

    const c10::impl::ExcludeDispatchKeyGuard straight_to_kernels(kAboveKernels);
    const c10::AutoGradMode keep_grad_mode(false);
    bool& lending = thread_state.lending;
    const auto stop_lending = c10::make_scope_exit([&] { lending = false; });
    c10::Stack stack;
    for (const Node& node : recording_->nodes) {
      lending = node.has_host_form() && !is_observed();
      if (lending) {
        synchronize(stream);
        node.replay_on_host(stack);
      } else {
        node.replay(stack);
      }
    }
  }

  void reset() override {
    if (capture_) {
      try {
        finish();
      } catch (const c10::Error&) {
        // Its failure no longer matters.
      }
    }
    if (recording_) device_cache().add_pool_users(pool_, -1);
    recording_.reset();
  }

  PoolId pool() const override {
    if (!capture_) check_captured("pool");
    return pool_;
  }

  void enable_debug_mode() override {}

  void debug_dump(const std::string& path) override {
    check_captured("debug_dump");
    std::ofstream dot(path);
    dot << "digraph {\n";
    for (size_t i = 0; i < recording_->nodes.size(); ++i) {
      dot << "  " << i << " [label=\"" << recording_->nodes[i].name() << "\"];\n";
      if (i > 0) dot << "  " << i - 1 << " -> " << i << ";\n";
    }
    TORCH_CHECK(dot << "}" << std::endl, "Cannot write ", path, ": ", std::strerror(errno), ".");
  }

 private:
  void check_captured(const char* method) const {
    initialize();
    TORCH_CHECK(recording_, "Called ", method, "() without a preceding successful capture.");
  }

  void finish() {
    const std::shared_ptr<Capture> ended = std::exchange(capture_, nullptr);
    report_capture(false);
    try {
      recording_ = end_capture(ended);
    } catch (...) {
      device_cache().add_pool_users(pool_, -1);
      throw;
    }
  }

  c10::DeviceIndex device_ = 0;
  PoolId pool_;
  std::shared_ptr<Capture> capture_;
  std::optional<Recording> recording_;
};

}  // namespace

void register_graphs() {
  at::GraphImplRegistry()->Register(c10::DeviceTypeName(kDeviceType),
                                    [](at::GraphImplArgs) { return std::make_unique<Graph>(); });
}

PoolId new_pool_id() {
  static std::atomic<c10::CaptureId_t> last = 0;
  return {0, ++last};
}

}  // namespace openreg
