// One group's Gloo connections. All tensors here are flat and on the CPU.
//
// Gloo aborts the process on a message that is too long and accepts one that is too short, so no
// data moves before the ranks have told each other what they are about to do.
#pragma once

#include <atomic>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <unordered_set>

namespace openreg::distributed {

using Timeout = std::chrono::milliseconds;
using Tensors = std::vector<at::Tensor>;

constexpr int kAnyRank = -1;

// What a rank says of a call, in the form that it is sent in.
struct Announcement {
  explicit Announcement(const std::string& call = {});

  uint64_t hash;
  // For a collective, these add up to zero over the ranks. See all_to_all_balance().
  uint64_t balance = 0;
  // For a send.
  uint64_t bytes = 0;
  int data_tag = 0;
  std::array<char, 164> text{};
};

// A rank's share of a checksum of how many elements go from each rank to each other.
uint64_t all_to_all_balance(int rank, at::IntArrayRef sent, at::IntArrayRef received);

class Transport {
 public:
  // A message under way. Gloo drops it if this is destroyed.
  struct Message {
    c10::intrusive_ptr<c10d::Work> work;
    int peer;
  };

  explicit Transport(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo)) {}
  ~Transport();

  int rank() const { return gloo_->getRank(); }
  int size() const { return gloo_->getSize(); }
  c10d::Backend& gloo() const { return *gloo_; }

  // Returns once every rank has made the same call. Otherwise it throws on all of them.
  void agree(const Announcement& mine, Timeout timeout);

  // Both lists are by rank. An empty list, or an empty or undefined tensor, moves nothing.
  void exchange(const Tensors& sent, const Tensors& received, Timeout timeout);

  // The two halves of exchange(), for other ranks only.
  std::vector<Message> start_sends(const Tensors& sent);
  std::vector<Message> start_receives(const Tensors& received);
  void finish(const std::vector<Message>& messages, Timeout timeout);

  // Each takes its place among the messages with that tag, and returns the rest of the work. A
  // receive gives the sender's rank.
  using Transfer = std::function<int(const at::Tensor& data, Timeout timeout)>;
  Transfer start_send(Announcement contents, int peer, int tag);
  Transfer start_receive(const Announcement& expected, int peer, int tag);

  // After this the ranks are out of step, so everything throws. Waits in progress do so at once.
  void close(const std::string& reason);
  void check_open() const;

  // Held while a collective runs.
  std::mutex in_use;

 private:
  Message send(const at::Tensor& data, int peer, int tag);
  Message receive(const at::Tensor& data, int peer, int tag);
  void finish(const Message& message, Timeout timeout);

  c10::intrusive_ptr<c10d::Backend> gloo_;
  std::atomic<uint32_t> sends_ = 0;

  mutable std::mutex mutex_;
  std::string closed_because_;
  std::unordered_set<c10d::Work*> awaited_;
};

// An error's text without a C++ backtrace.
std::string message_of(const std::exception& error);

}  // namespace openreg::distributed
