// What the runtime knows about one operator overload.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <openreg/driver.h>

#include <array>
#include <initializer_list>
#include <vector>

namespace openreg {

// No op is listed as Captured: a launch has that kind while its stream is captured into a graph.
enum class Kind : uint8_t { Portable, Cpp, Reference, Python, Decompose, Fallback, Captured };

// Picks the order of precedence among an op's kinds.
enum class KernelMode : uint8_t { All, Python };
OPENREG_API KernelMode kernel_mode();

// native_functions.yaml's `device_check`. NoCheck ops take zero-dimensional CPU inputs.
enum class DeviceCheck : uint8_t { ExactSame, NoCheck };

// Where an argument may live, other than on the op's device.
enum class Placement : uint8_t { DeviceOnly, CpuScalar, AnyScalar, Cpu, Anywhere };

// When a GPU's kernel for an op makes the host wait for its stream.
enum class HostWait : uint8_t {
  Never,
  Always,
  ForMasks,
  ForTransfers,
  ToCheckErrors,
  WithoutOutputSize
};

struct Parameter {
  bool written;
  Placement placement;
};

// Takes a name such as "aten::add.Tensor".
c10::OperatorHandle find_op(const std::string& name);

// For work that is no op of PyTorch's. The schema gives its launch a name, and says what it writes.
OPENREG_API c10::OperatorHandle define_op(const char* name_space, const std::string& schema);

class OPENREG_API Op {
 public:
  // `cpu_key` is the CPU's dispatch key for the layout that this Op serves.
  Op(const char* name, const char* overload, DeviceCheck check, std::initializer_list<Kind> kinds,
     c10::DispatchKey cpu_key = c10::DispatchKey::CPU);
  Op(c10::OperatorHandle handle, DeviceCheck check, std::initializer_list<Kind> kinds,
     c10::DispatchKey cpu_key);

  const c10::OperatorHandle& handle() const { return handle_; }
  c10::DispatchKeySet cpu_keys() const { return cpu_keys_; }
  const Parameter& parameter(size_t position) const { return parameters_[position]; }
  // Whether the op writes an argument that its schema calls read-only.
  bool updates_silently(size_t position) const;
  Kind kind(KernelMode mode) const { return slots_[static_cast<size_t>(mode)]; }

  HostWait host_wait() const { return host_wait_; }

  // As in "aten::add.Tensor". The string outlives the op.
  const std::string& name() const { return name_; }

 private:
  c10::OperatorHandle handle_;
  const std::string& name_;
  c10::DispatchKeySet cpu_keys_;
  std::vector<Parameter> parameters_;
  std::array<Kind, 2> slots_;
  HostWait host_wait_;
};

}  // namespace openreg
