#include <unistd.h>

#include "../runtime/allocator.h"
#include "fault_handler.h"
#include "tools.h"

namespace openreg {
namespace {

// The GIL's holder may be waiting for the thread that faulted.
constexpr unsigned kSecondsForStack = 5;

std::atomic<int> output = STDERR_FILENO;
PyObject* dump_traceback = nullptr;

std::string describe(uintptr_t address) {
  for (const auto& segment : device_cache().snapshot()) {
    uintptr_t start = segment.address;
    for (const auto& block : segment.blocks) {
      const uintptr_t offset = address - std::exchange(start, start + block.size);
      if (offset >= block.size) continue;
      if (!block.allocated) return "memory that has been freed";
      return c10::str("byte ", offset, " of an allocation of ", block.requested_size, " bytes at ",
                      reinterpret_cast<void*>(address - offset));
    }
  }
  return "memory that has been freed";
}

void print_python_stack() {
  signal(SIGALRM, [](int) {
    signal(SIGSEGV, SIG_DFL);
    kill(getpid(), SIGSEGV);
  });
  alarm(kSecondsForStack);
  const bool has_own_stack = PyGILState_GetThisThreadState();
  const PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF(PyObject_CallFunction(dump_traceback, "ii", output.load(), !has_own_stack));
  PyGILState_Release(gil);
  alarm(0);
}

bool explain(void* address) {
  const auto device = is_initialized() ? device_cache().device_of(address) : std::nullopt;
  if (!device) return false;
  static std::once_flag once;
  std::call_once(once, [&] {
    const std::string message = c10::str(
        "Host code used the device pointer ", address, ", which is ",
        describe(reinterpret_cast<uintptr_t>(address)), " on ", c10::Device(kDeviceType, *device),
        ". Only kernels can: copy the tensor with .cpu() before taking its data_ptr().\n");
    if (write(output, message.data(), message.size()) > 0 && Py_IsInitialized()) {
      print_python_stack();
    }
  });
  return false;
}

}  // namespace

void explain_host_faults() {
  if (dump_traceback) return;
  dump_traceback =
      py::object(py::module_::import("faulthandler").attr("dump_traceback")).release().ptr();
  FaultHandler<explain>::install();
}

void set_fault_output(int file) {
  output = file;
}

}  // namespace openreg
