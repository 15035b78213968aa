#include "findings.h"

#include "../python/callbacks.h"

namespace openreg {
namespace {

SpinLock deferred_lock;
std::optional<Finding> deferred;
std::atomic<bool> has_deferred = false;

py::tuple to_python(const Finding::Side& side) {
  const auto [code, instruction] = side.site.line;
  const py::object file = code ? py::reinterpret_borrow<py::object>(code->co_filename) : py::none();
  return py::make_tuple(side.site.op ? *side.site.op : "", side.stream, side.written, file,
                        code ? PyCode_Addr2Line(code, instruction) : 0);
}

}  // namespace

void raise(const Finding& finding) {
  constexpr const char* kKinds[] = {"race", "reuse", "host race", "overrun"};
  in_python([&] {
    callback("raise_finding")(kKinds[static_cast<int>(finding.kind)], to_python(finding.earlier),
                              to_python(finding.later), finding.block_bytes);
  });
  TORCH_INTERNAL_ASSERT(false, "raise_finding returned");
}

void defer(const Finding& finding) {
  const std::lock_guard lock(deferred_lock);
  if (!deferred || !deferred->later.site.line.code) deferred = finding;
  has_deferred = true;
}

void raise_deferred() {
  if (C10_LIKELY(!has_deferred)) return;
  std::unique_lock lock(deferred_lock);
  const std::optional<Finding> finding = std::exchange(deferred, std::nullopt);
  has_deferred = false;
  lock.unlock();
  if (finding) raise(*finding);
}

void raise_deferred_soon() {
  const auto run = [](void*) {
    try {
      raise_deferred();
      return 0;
    } catch (python_error& error) {
      error.restore();
      return -1;
    }
  };
  if (Py_IsInitialized()) Py_AddPendingCall(run, nullptr);
}

}  // namespace openreg
