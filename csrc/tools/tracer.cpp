#include "../python/callbacks.h"
#include "../runtime/observers.h"
#include "tools.h"

namespace openreg {
namespace {

struct Tracer final : Observer {
  void begin(const Launch& launch) override {
    in_python([&] {
      py::list dtypes;
      for (const Operand& operand : launch.operands()) {
        if (!operand.tensor->is_cpu()) dtypes.append(operand.tensor->dtype().toScalarType());
      }
      const char* cpu_key = c10::toString(launch.op().cpu_keys().highestPriorityTypeId());
      listener.attr("begin")(launch.op().name(), launch.kind(), cpu_key, dtypes);
    });
  }

  void end(const Launch&) noexcept override {
    const py::gil_scoped_acquire gil;
    const py::error_scope keep_pending_error;
    try {
      listener.attr("end")();
    } catch (py::error_already_set& raised) {
      // A destructor cannot pass Ctrl-C on, so it is raised anew.
      if (raised.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
      raised.discard_as_unraisable("the end of a traced op");
    }
  }

  py::object listener;
};

}  // namespace

void set_tracer(py::object listener) {
  static Tracer& tracer = *new Tracer;
  if (listener.is_none()) return remove_observer(tracer);
  tracer.listener = std::move(listener);
  add_observer(tracer);
}

}  // namespace openreg
