#include "transport.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>

#include <cstring>

#include "../runtime/gil.h"

namespace openreg::distributed {
namespace {

// The program's tags are folded into the lower half of Gloo's.
constexpr int kProgramTags = 1 << 30;
constexpr int kAnnouncementTag = kProgramTags;
constexpr int kCollectiveTag = kProgramTags + 1;
constexpr int kFirstDataTag = kProgramTags + 2;

int program_tag(int tag) {
  return tag & (kProgramTags - 1);
}

at::Tensor packed(const Announcement& announcement) {
  at::Tensor bytes = at::empty(sizeof(Announcement), at::kByte);
  std::memcpy(bytes.mutable_data_ptr(), &announcement, sizeof(Announcement));
  return bytes;
}

const Announcement& unpacked(const at::Tensor& bytes) {
  return *static_cast<const Announcement*>(bytes.const_data_ptr());
}

bool has_data(const Tensors& by_rank, int rank) {
  return !by_rank.empty() && by_rank[rank].defined() && by_rank[rank].numel() > 0;
}

[[noreturn]] void lose(int peer, const std::exception& error) {
  const std::string cause = message_of(error);
  const std::string who = peer == kAnyRank ? "the other ranks" : c10::str("rank ", peer);
  TORCH_CHECK(
      cause.find("Timed out") == std::string::npos, "it timed out waiting for ", who,
      ". Make the matching call there, or give the group a longer timeout. Gloo says: ", cause);
  TORCH_CHECK(false, "it lost ", who, ", which has exited or failed. Look at the output there. ",
              "Gloo says: ", cause);
}

}  // namespace

std::string message_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch ? from_torch->what_without_backtrace() : error.what();
}

Announcement::Announcement(const std::string& call) : hash(std::hash<std::string>()(call)) {
  call.copy(text.data(), text.size() - 1);
}

uint64_t all_to_all_balance(int rank, at::IntArrayRef sent, at::IntArrayRef received) {
  const auto mixed = [](uint64_t from, uint64_t to, uint64_t count) {
    return c10::twang_mix64(c10::twang_mix64(from << 32 | to) + count);
  };
  uint64_t balance = 0;
  for (size_t peer = 0; peer < sent.size(); ++peer) {
    balance += mixed(rank, peer, sent[peer]) - mixed(peer, rank, received[peer]);
  }
  return balance;
}

Transport::~Transport() {
  without_gil([&] { gloo_.reset(); });
}

Transport::Message Transport::send(const at::Tensor& data, int peer, int tag) try {
  Tensors one{data};
  return {gloo_->send(one, peer, tag), peer};
} catch (const std::exception& error) {
  lose(peer, error);
}

Transport::Message Transport::receive(const at::Tensor& data, int peer, int tag) try {
  Tensors one{data};
  return {peer == kAnyRank ? gloo_->recvAnysource(one, tag) : gloo_->recv(one, peer, tag), peer};
} catch (const std::exception& error) {
  lose(peer, error);
}

void Transport::finish(const Message& message, Timeout timeout) {
  {
    const std::lock_guard lock(mutex_);
    awaited_.insert(message.work.get());
  }
  const auto forget = c10::make_scope_exit([&] {
    const std::lock_guard lock(mutex_);
    awaited_.erase(message.work.get());
  });
  check_open();
  try {
    if (message.work->wait(timeout)) return;
  } catch (const std::exception& error) {
    lose(message.peer, error);
  }
  check_open();
}

void Transport::finish(const std::vector<Message>& messages, Timeout timeout) {
  for (const Message& message : messages) finish(message, timeout);
}

void Transport::agree(const Announcement& mine, Timeout timeout) {
  check_open();
  const Tensors all = at::empty({size(), sizeof(Announcement)}, at::kByte).unbind();
  const at::Tensor sent = packed(mine);
  std::vector<Message> messages;
  for (const auto start : {&Transport::receive, &Transport::send}) {
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      const at::Tensor& data = start == &Transport::send ? sent : all[peer];
      messages.push_back((this->*start)(data, peer, kAnnouncementTag));
    }
  }
  finish(messages, timeout);

  uint64_t balance = mine.balance;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank()) continue;
    const Announcement& theirs = unpacked(all[peer]);
    TORCH_CHECK(theirs.hash == mine.hash, "rank ", peer, " called ", theirs.text.data(),
                " instead. Every rank must make the same collective calls in the same order.");
    balance += theirs.balance;
  }
  TORCH_CHECK(balance == 0, "some rank sends another a different number of elements than that ",
              "one expects. Make each output split equal the sender's input split.");
}

std::vector<Transport::Message> Transport::start_sends(const Tensors& sent) {
  std::vector<Message> messages;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank() || !has_data(sent, peer)) continue;
    messages.push_back(send(sent[peer], peer, kCollectiveTag));
  }
  return messages;
}

std::vector<Transport::Message> Transport::start_receives(const Tensors& received) {
  std::vector<Message> messages;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank() || !has_data(received, peer)) continue;
    messages.push_back(receive(received[peer], peer, kCollectiveTag));
  }
  return messages;
}

void Transport::exchange(const Tensors& sent, const Tensors& received, Timeout timeout) {
  const std::vector<Message> receives = start_receives(received);
  const std::vector<Message> sends = start_sends(sent);
  if (has_data(sent, rank()) && has_data(received, rank())) {
    const void* from = sent[rank()].const_data_ptr();
    void* to = received[rank()].mutable_data_ptr();
    if (from != to) std::memmove(to, from, sent[rank()].nbytes());
  }
  finish(receives, timeout);
  finish(sends, timeout);
}

Transport::Transfer Transport::start_send(Announcement contents, int peer, int tag) {
  check_open();
  contents.data_tag = kFirstDataTag + sends_++ % (kProgramTags - 2);
  const Message announcement = send(packed(contents), peer, program_tag(tag));
  return [=, this](const at::Tensor& data, Timeout timeout) {
    std::vector messages{announcement};
    if (contents.bytes > 0) messages.push_back(send(data, peer, contents.data_tag));
    finish(messages, timeout);
    return rank();
  };
}

Transport::Transfer Transport::start_receive(const Announcement& expected, int peer, int tag) {
  check_open();
  const at::Tensor bytes = packed(Announcement());
  const Message announcement = receive(bytes, peer, program_tag(tag));
  return [=, this](const at::Tensor& data, Timeout timeout) {
    finish(announcement, timeout);
    const int sender = announcement.work->sourceRank();
    const Announcement& contents = unpacked(bytes);
    const bool fits = contents.hash == expected.hash;
    if (contents.bytes > 0) {
      // One that does not fit is taken all the same, or its sender would wait out the timeout.
      const at::Tensor target = fits ? data : at::empty(contents.bytes, at::kByte);
      finish(receive(target, sender, contents.data_tag), timeout);
    }
    TORCH_CHECK(fits, "rank ", sender, " sent ", contents.text.data(),
                ". Receive into a tensor of that dtype and number of elements.");
    return sender;
  };
}

void Transport::close(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (closed_because_.empty()) closed_because_ = reason;
  for (c10d::Work* work : awaited_) work->abort();
}

void Transport::check_open() const {
  const std::lock_guard lock(mutex_);
  TORCH_CHECK(closed_because_.empty(), "the group can no longer be used, so make a new one. ",
              closed_because_);
}

}  // namespace openreg::distributed
