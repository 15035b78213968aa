// The waits that a program makes. Unlike the runtime's own, they count as ordering, and observers
// are told of them.
#pragma once

#include <openreg/launch.h>

#include "ordering.h"

namespace openreg::program {

void synchronize(c10::Stream stream);
void synchronize_device(c10::DeviceIndex index);
bool query(c10::Stream stream);

class Event {
 public:
  explicit Event(c10::Stream stream) : event_(stream.device_index()), stream_(stream) {}

  void record(c10::Stream stream);
  void block(c10::Stream stream) const;
  bool query() const;
  void synchronize() const;
  double milliseconds_until(const Event& end) const;

 private:
  Clock work() const;

  openreg::Event event_;
  // Guarded by the ordering's lock.
  c10::Stream stream_;
  Clock work_;
};

// Whether a GPU would make the host wait for this launch, as it does for .item() and nonzero().
bool waits_for(const Launch& launch);

// For a copy between the device and the host, the host's side. Otherwise null.
const Operand* host_side(const Launch& launch);

// Whether a GPU would go on using the host's side of a copy after the call has returned.
bool copies_in_background(const Launch& launch);

}  // namespace openreg::program
