// The smaller tools that watch the runtime. Each is an Observer, or a handler, in a file of its
// own.
#pragma once

#include <c10/core/Stream.h>
#include <torch/csrc/utils/pybind.h>

namespace openreg {

// Calls tracer.begin(op, kind, cpu_key, dtypes) and tracer.end() around each launch. None stops it.
void set_tracer(py::object tracer);

// Whether report_sync() is called before the host waits for a stream.
void set_reporting_syncs(bool is_on);

// Makes an allocation of at least `min_bytes` fail, after `skipped` others. A negative number calls
// it off. Returns whether the previous one had happened.
bool inject_out_of_memory(int64_t skipped, size_t min_bytes);

// Keeps `entries` of the allocator's latest events, and Python's stack at each allocation and,
// with `at_frees`, at each free.
void start_memory_history(size_t entries, bool with_stacks, bool at_frees);
void stop_memory_history();
// In the form of torch.cuda.memory._snapshot().
py::dict memory_snapshot();

// From then on, a host access to device memory is explained on `file` before the process ends.
void explain_host_faults();
void set_fault_output(int file);

}  // namespace openreg
