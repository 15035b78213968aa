/* The functions that every driver has. Host memory stands in for the device's: replace each body
 * with a call of your own runtime. <openreg/driver.h> has the contract and the optional groups. */
#include <openreg/driver.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Before a function returns OPENREG_ERROR, it points this at the reason. */
static _Thread_local const char* error = "";

static size_t host_bytes(int pages) {
  return (size_t)sysconf(pages) * sysconf(_SC_PAGESIZE);
}

static OpenregStatus device_count(int* count) {
  *count = 1;
  return OPENREG_SUCCESS;
}

static OpenregStatus device_info(int device, OpenregDeviceInfo* info) {
  *info = (OpenregDeviceInfo){
      .name = "my_device",
      .total_memory = host_bytes(_SC_PHYS_PAGES),
      .free_memory = host_bytes(_SC_AVPHYS_PAGES),
  };
  return OPENREG_SUCCESS;
}

static OpenregStatus device_alloc(int device, size_t bytes, void** pointer) {
  if (bytes > host_bytes(_SC_PHYS_PAGES)) return OPENREG_OUT_OF_MEMORY;
  return posix_memalign(pointer, 64, bytes) == 0 ? OPENREG_SUCCESS : OPENREG_OUT_OF_MEMORY;
}

static OpenregStatus device_free(int device, void* pointer) {
  free(pointer);
  return OPENREG_SUCCESS;
}

static OpenregStatus copy(int device, void* to, const void* from, size_t bytes,
                          OpenregCopyKind kind, OpenregStream stream) {
  memcpy(to, from, bytes);
  return OPENREG_SUCCESS;
}

/* With no streams, all work is complete when its call returns. */
static OpenregStatus synchronize(int device) {
  return OPENREG_SUCCESS;
}

static const char* last_error(void) {
  return error;
}

const OpenregDriver* openreg_driver(void) {
  static const OpenregDriver driver = {
      .version = OPENREG_DRIVER_VERSION,
      .size = sizeof(OpenregDriver),
      .device_count = device_count,
      .device_info = device_info,
      .alloc = device_alloc,
      .free = device_free,
      .copy = copy,
      .synchronize = synchronize,
      .last_error = last_error,
  };
  return &driver;
}
