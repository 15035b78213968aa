// A SIGSEGV handler that takes a look, and passes the fault on unless it has dealt with it.
#pragma once

#include <signal.h>

namespace openreg {

// `kTryToResolve` gets the address, and returns true to have the instruction run again.
template <bool (*kTryToResolve)(void* address)>
class FaultHandler {
 public:
  static void install() {
    if (is_in_chain_) return;
    struct sigaction action{};
    action.sa_sigaction = handle;
    // On the alternate stack, so that a stack overflow still reaches Python's faulthandler.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    is_in_chain_ = sigaction(SIGSEGV, &action, &previous_) == 0;
  }

  // Does nothing if a later handler may pass faults on to this one.
  static void remove() {
    struct sigaction current{};
    sigaction(SIGSEGV, nullptr, &current);
    if (current.sa_sigaction == handle) is_in_chain_ = sigaction(SIGSEGV, &previous_, nullptr) != 0;
  }

 private:
  static void handle(int number, siginfo_t* info, void* context) {
    const bool was_sent = info->si_code <= 0;
    if (!was_sent && kTryToResolve(info->si_addr)) return;
    if (previous_.sa_flags & SA_SIGINFO) return previous_.sa_sigaction(number, info, context);
    if (previous_.sa_handler == SIG_IGN && was_sent) return;
    if (previous_.sa_handler != SIG_DFL && previous_.sa_handler != SIG_IGN) {
      return previous_.sa_handler(number);
    }
    // A real fault happens again on return.
    signal(number, SIG_DFL);
    if (was_sent) ::raise(number);
  }

  static inline struct sigaction previous_{};
  static inline bool is_in_chain_ = false;
};

}  // namespace openreg
