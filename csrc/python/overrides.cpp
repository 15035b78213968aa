#include "overrides.h"

#include <c10/util/ScopeExit.h>

#include "../graphs/capture.h"
#include "callbacks.h"
#include "python_kernel.h"

namespace openreg {
namespace {

constexpr c10::DispatchKey kKey = c10::DispatchKey::PrivateUse1;

// The functions of the overrides that this thread is inside.
thread_local std::vector<PyObject*> running;

class OverridingKernel final : public c10::OperatorKernel {
 public:
  OverridingKernel(const c10::OperatorHandle& handle, const py::handle& binding)
      : op_(handle, DeviceCheck::NoCheck, {Kind::Python}, c10::DispatchKey::CPU),
        kernel_(new PythonKernel(binding)),
        previous_(handle.getComputedKernelForDispatchKey(kKey)) {}

  ~OverridingKernel() override {
    if (Py_IsInitialized()) in_python([&] { delete kernel_; });
  }

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, c10::Stack* stack) {
    // Inside its override, an op means what it meant before.
    if (std::ranges::count(running, kernel_->function.ptr()) > 0) {
      return previous_.callBoxed(handle, keys, stack);
    }
    // The kernel may remove its own override.
    const auto keep = c10::intrusive_ptr<OverridingKernel>::reclaim_copy(this);
    const auto arguments = kept_arguments(op_, *stack);
    const Launch launch(op_, c10::ArrayRef<c10::IValue>(arguments));
    if (launch.kind() == Kind::Captured) return capture(launch, *stack);
    running.push_back(kernel_->function.ptr());
    const auto leave = c10::make_scope_exit([] { running.pop_back(); });
    in_python([&] { run_kernel(*kernel_, launch, *stack); });
  }

 private:
  const Op op_;
  PythonKernel* const kernel_;
  const c10::SafeKernelFunction previous_;
};

// The dispatcher warns about what is the whole purpose here.
struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

}  // namespace

Override::Override(const std::string& op, const py::handle& binding)
    : library_(torch::Library::IMPL, op.substr(0, op.find(':')), kKey, __FILE__, __LINE__) {
  IgnoreWarnings handler;
  const c10::WarningUtils::WarningHandlerGuard quiet(&handler);
  library_.impl(op.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                std::make_unique<OverridingKernel>(find_op(op), binding)));
}

}  // namespace openreg
