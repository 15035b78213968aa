/* The simulator's driver with one fault, which the environment variable FAULT names. */
#include <dlfcn.h>
#include <openreg/driver.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const OpenregDriver* good;
static const char* fault;
static pid_t counted_in;

static int has(const char* name) {
  return strcmp(fault, name) == 0;
}

static OpenregStatus device_count(int* count) {
  counted_in = getpid();
  *count = has("no device") ? 0 : 2;
  return OPENREG_SUCCESS;
}

static OpenregStatus device_info(int device, OpenregDeviceInfo* info) {
  good->device_info(device, info);
  if (has("second device")) info->free_memory += device;
  return OPENREG_SUCCESS;
}

static OpenregStatus device_alloc(int device, size_t bytes, void** pointer) {
  if (has("starts early") && getpid() != counted_in) return OPENREG_ERROR;
  if (has("short")) bytes = bytes > 2 << 20 && bytes < 3 << 20 ? 2 << 20 : bytes;
  if (has("rounds up")) bytes = (bytes + 63) / 64 * 64;
  const OpenregStatus status = good->alloc(device, bytes, pointer);
  if (has("misaligned") && bytes == 63) *pointer = (char*)*pointer + 16;
  return has("error for memory") && status ? OPENREG_ERROR : status;
}

static OpenregStatus device_free(int device, void* pointer) {
  if (has("crashes")) abort();
  return has("leaks") ? OPENREG_SUCCESS : good->free(device, pointer);
}

static OpenregStatus copy(int device, void* to, const void* from, size_t bytes,
                          OpenregCopyKind kind, OpenregStream stream) {
  static char staging[1 << 17];
  if (has("whole words") && kind == OPENREG_DEVICE_TO_DEVICE) bytes = (bytes + 15) / 16 * 16;
  if (has("ignores the stream")) stream = NULL;
  if (has("blocking copy waits") && !stream) good->synchronize(device);
  if (has("one staging buffer") && kind == OPENREG_HOST_TO_DEVICE && bytes == sizeof(staging)) {
    from = memcpy(staging, from, bytes);
    usleep(5000);
  }
  return good->copy(device, to, from, bytes, kind, stream);
}

static const char* last_error(void) {
  return "the reason";
}

static OpenregStatus call_at_once(OpenregStream stream, void (*callback)(void*), void* argument) {
  callback(argument);
  return OPENREG_SUCCESS;
}

static OpenregStatus in_seconds(OpenregEvent start, OpenregEvent end, double* time) {
  good->event_elapsed(start, end, time);
  *time /= 1000;
  return OPENREG_SUCCESS;
}

static OpenregStatus misaligned_pinned(size_t bytes, void** pointer) {
  *pointer = (char*)aligned_alloc(64, bytes + 64) + 8;
  return OPENREG_SUCCESS;
}

static OpenregStatus wrong_offset(ptrdiff_t* offset) {
  good->host_offset(offset);
  *offset -= 2 << 20;
  return OPENREG_SUCCESS;
}

static OpenregStatus do_nothing() {
  return OPENREG_SUCCESS;
}

const OpenregDriver* openreg_driver(void) {
  static OpenregDriver table;
  fault = getenv("FAULT");
  good = ((const OpenregDriver* (*)(void))dlsym(dlopen(SIMULATOR, RTLD_NOW), "openreg_driver"))();
  table = *good;
  table.device_count = device_count;
  table.device_info = device_info;
  table.alloc = device_alloc;
  table.free = device_free;
  table.copy = copy;
  table.last_error = last_error;

  if (has("version")) table.version += 1;
  if (has("size")) table.size = 0;
  if (has("old table")) table.size = offsetof(OpenregDriver, stream_create);
  if (has("no free")) table.free = NULL;
  if (has("half a group")) table.event_elapsed = NULL;
  if (has("inline callback")) table.stream_callback = call_at_once;
  if (has("seconds")) table.event_elapsed = in_seconds;
  if (has("always ready")) table.event_query = (void*)do_nothing;
  if (has("no event wait")) table.stream_wait_event = (void*)do_nothing;
  if (has("no device wait")) table.synchronize = (void*)do_nothing;
  if (has("offset")) table.host_offset = wrong_offset;
  if (has("pinned")) table.pinned_alloc = misaligned_pinned, table.pinned_free = (void*)do_nothing;
  return has("no table") ? NULL : &table;
}
