#include "block_contents.h"

#include <cstring>
#include <cwchar>

#include "../runtime/observers.h"

namespace openreg {
namespace {

constexpr wchar_t kNaN = 0x7FFF7FFF;
constexpr size_t kLargestUpload = 1 << 20;

constexpr auto kGuard = [] {
  std::array<unsigned char, kGuardBytes> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = 0xA5 + 7 * i;
  return bytes;
}();

char* on_host(const void* block) {
  return static_cast<char*>(const_cast<void*>(block)) + *host_offset();
}

}  // namespace

void fill_with_nan(c10::Stream stream, void* block, size_t bytes) {
  // The guard's bytes leave room to round up.
  const size_t count = (bytes + sizeof(kNaN) - 1) / sizeof(kNaN);
  if (host_offset()) {
    std::wmemset(reinterpret_cast<wchar_t*>(on_host(block)), kNaN, count);
    return;
  }
  static const std::wstring pattern(kLargestUpload / sizeof(kNaN), kNaN);
  // Kernels that are still queued may use the block's last contents.
  synchronize(stream);
  for (size_t done = 0; done < bytes; done += kLargestUpload) {
    check(driver().copy(stream.device_index(), static_cast<char*>(block) + done, pattern.data(),
                        std::min(kLargestUpload, bytes - done), OPENREG_HOST_TO_DEVICE, nullptr));
  }
}

void write_guard(void* block, size_t bytes) {
  std::memcpy(on_host(block) + bytes, kGuard.data(), kGuard.size());
}

bool is_guard_intact(const void* block, size_t bytes) {
  return std::memcmp(on_host(block) + bytes, kGuard.data(), kGuard.size()) == 0;
}

}  // namespace openreg
