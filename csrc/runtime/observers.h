// Tools that watch every launch. With none, a launch pays one branch.
#pragma once

#include <openreg/launch.h>

#include <atomic>

namespace openreg {

class Observer {
 public:
  virtual ~Observer() = default;
  // May throw, to refuse the launch.
  virtual void begin(const Launch& launch) = 0;
  // Follows every begin() that returned, also when the kernel has thrown.
  virtual void end(const Launch& launch) noexcept = 0;
};

// An observer must outlive the process's last launch, also after it is removed.
void add_observer(Observer& observer);
void remove_observer(Observer& observer);

// Null if there are none. A list never changes and is never freed, so a launch needs no lock.
extern std::atomic<const std::vector<Observer*>*> observers;

}  // namespace openreg
