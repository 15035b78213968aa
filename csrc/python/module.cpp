// openreg_sdk._C. Loading it registers nothing. It binds only what torch.accelerator lacks.
#include <ATen/Context.h>
#include <dlfcn.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/device_lazy_init.h>
#include <torch/csrc/utils/pybind.h>

#include <thread>

#include "../aten/registrations.h"
#include "../graphs/graph.h"
#include "../runtime/allocator.h"
#include "../runtime/dtypes.h"
#include "../runtime/generator.h"
#include "../runtime/kernel_mode.h"
#include "../runtime/observers.h"
#include "../runtime/streams.h"
#include "../sanitizer/sanitizer.h"
#include "../tools/profiler.h"
#include "../tools/tools.h"
#include "callbacks.h"
#include "generated_kernels.h"
#include "late_activation.h"
#include "overrides.h"
#include "process_group.h"
#include "user_frames.h"

namespace openreg {
namespace {

void activate(const std::string& kernel_library) {
  TORCH_CHECK(dlopen(kernel_library.c_str(), RTLD_NOW), "Cannot load the kernels: ", dlerror());
  register_interfaces();
  register_fallback();
  register_stubs();
  register_autocast();
  register_graphs();
  register_profiler();
  start_missed_autograd_threads();
}

void initialize_from_python() {
  initialize();
  at::globalContext().lazyInitDevice(kDeviceType);
  // Makes torch call _lazy_init again in a forked child, where it raises.
  torch::utils::register_fork_handler_for_device_init(kDeviceType);
  torch::utils::set_requires_device_init(kDeviceType, false);
  explain_host_faults();
}

void sleep(int64_t nanoseconds) {
  static const Op op(define_op("openreg", "sleep() -> ()"), DeviceCheck::NoCheck, {Kind::Cpp},
                     c10::DispatchKey::CPU);
  const Launch launch(op);
  enqueue(launch.stream(),
          [=] { std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds)); });
}

void fail_stream(c10::Stream stream, const std::string& message) {
  enqueue(stream, [=] { throw std::runtime_error(message); });
}

void set_disabled_dtypes(const std::vector<at::ScalarType>& dtypes) {
  uint64_t bits = 0;
  for (at::ScalarType dtype : dtypes) bits |= uint64_t{1} << static_cast<int>(dtype);
  disabled_dtypes = bits;
}

py::dict host_memory_stats() {
  const at::HostStats stats = pinned_allocator()->get_stats();
  const auto to_dict = [](const c10::CachingAllocator::Stat& stat) {
    using namespace py::literals;
    return py::dict("current"_a = stat.current, "peak"_a = stat.peak,
                    "allocated"_a = stat.allocated, "freed"_a = stat.freed);
  };
  py::dict result;
  result["active_requests"] = to_dict(stats.active_requests);
  result["active_bytes"] = to_dict(stats.active_bytes);
  result["allocations"] = to_dict(stats.allocations);
  result["allocated_bytes"] = to_dict(stats.allocated_bytes);
  return result;
}

}  // namespace

PYBIND11_MODULE(_C, m) {
  using c10::DeviceIndex;
  const py::call_guard<py::gil_scoped_release> no_gil;

  m.def("is_slot_taken", [] {
    return c10::is_privateuse1_backend_registered() || at::isPrivateUse1HooksRegistered();
  });
  m.def("load_driver", load_driver);
  m.def("set_python_callbacks", set_python_callbacks);
  m.def("activate", activate, no_gil);

  m.def("initialize", initialize_from_python);
  m.def("is_initialized", is_initialized);
  m.def("is_in_bad_fork", is_in_bad_fork);

  m.def("device_count", device_count);
  m.def("checked_device", checked_device);
  m.def("device_name", [](DeviceIndex index) { return std::string(device_info(index).name); });
  m.def("default_generator", default_generator);

  m.def("is_high_priority", is_high_priority);
  m.def("sleep", sleep, no_gil);
  m.def("new_pool_id", new_pool_id);

  m.def("set_memory_limit", [](DeviceIndex index, size_t bytes) {
    device_cache().set_limit(checked_device(index), bytes);
  });
  m.def("memory_limit",
        [](DeviceIndex index) { return device_cache().limit(checked_device(index)); });
  m.def("host_memory_stats", host_memory_stats);
  m.def("reset_accumulated_host_memory_stats",
        [] { pinned_allocator()->reset_accumulated_stats(); });
  m.def("reset_peak_host_memory_stats", [] { pinned_allocator()->reset_peak_stats(); });

  py::enum_<KernelMode>(m, "KernelMode")
      .value("all", KernelMode::All)
      .value("python", KernelMode::Python);
  m.def("set_default_kernel_mode", set_default_kernel_mode);
  m.def("push_kernel_mode", push_kernel_mode);
  m.def("pop_kernel_mode", pop_kernel_mode);

  py::class_<Override>(m, "Override").def(py::init<const std::string&, const py::handle&>());

  py::enum_<Kind>(m, "Kind")
      .value("portable", Kind::Portable)
      .value("cpp", Kind::Cpp)
      .value("reference", Kind::Reference)
      .value("python", Kind::Python)
      .value("decompose", Kind::Decompose)
      .value("fallback", Kind::Fallback);
  m.def("has_host_mapping", [] { return host_offset().has_value(); });
  m.def("launch_generated", launch_generated);

  m.def("set_library_packages", [](const py::set& names) { set_library_packages(names.ptr()); });
  m.def("user_frame", [] {
    auto* frame = reinterpret_cast<PyObject*>(user_frame());
    return frame ? py::reinterpret_steal<py::object>(frame) : py::none();
  });
  m.def("set_tracer", set_tracer);
  m.def("set_sanitizing", set_sanitizing);
  m.def("is_sanitizing", [] { return is_sanitizing.load(); });
  m.def("set_reporting_syncs", set_reporting_syncs);
  m.def("set_disabled_dtypes", set_disabled_dtypes);
  m.def("inject_out_of_memory", inject_out_of_memory);
  m.def("fail_stream", fail_stream, no_gil);
  m.def("set_fault_output", set_fault_output);
  m.def("start_memory_history", start_memory_history);
  m.def("stop_memory_history", stop_memory_history);
  m.def("memory_snapshot", memory_snapshot);
  bind_process_group(m);
}

}  // namespace openreg
