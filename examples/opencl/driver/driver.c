/* Devices and memory. Shared virtual memory gives the plain pointers that PyTorch needs. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ocl.h"

enum { kMaxPlatforms = 16, kMaxDevices = 32, kAlignment = 128 };

cl_context context;
cl_device_id devices[kMaxDevices];
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* For copies with a null stream. */
static cl_command_queue transfers[kMaxDevices];
/* OpenCL does not tell how much memory is free, so the driver counts. */
static size_t used[kMaxDevices];
static struct Allocation {
  void* pointer;
  size_t bytes;
  struct Allocation* older;
}* allocations;
static _Thread_local char error[4096];

OpenregStatus fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error, sizeof(error), format, arguments);
  va_end(arguments);
  return OPENREG_ERROR;
}

OPENREG_API const char* ocl_last_error(void) {
  return error;
}

/* A 64-bit property of a device, or 0 if it has none. */
static cl_ulong property(cl_device_id device, cl_device_info name) {
  cl_ulong value = 0;
  clGetDeviceInfo(device, name, sizeof(value), &value, NULL);
  return value;
}

/* Takes the devices with shared virtual memory, from the first platform that has any. */
static unsigned char find_devices(void) {
  cl_platform_id platforms[kMaxPlatforms] = {0};
  clGetPlatformIDs(kMaxPlatforms, platforms, NULL);
  unsigned char count = 0;
  for (int p = 0; p < kMaxPlatforms && platforms[p] && count == 0; ++p) {
    cl_device_id all[kMaxDevices] = {0};
    clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, kMaxDevices, all, NULL);
    for (int d = 0; d < kMaxDevices && all[d]; ++d) {
      if (property(all[d], CL_DEVICE_SVM_CAPABILITIES)) devices[count++] = all[d];
    }
  }
  return count;
}

/* Listing devices starts OpenCL's threads, which a fork would lose. So a child process does it. */
static OpenregStatus device_count(int* count) {
  int ends[2];
  if (pipe(ends) != 0) return fail("Cannot make a pipe: %m");
  const pid_t child = fork();
  unsigned char found = child == 0 ? find_devices() : 0;
  if (child == 0) _exit(write(ends[1], &found, 1) != 1);
  close(ends[1]);
  const int has_answer = child > 0 && TEMP_FAILURE_RETRY(read(ends[0], &found, 1)) == 1;
  close(ends[0]);
  if (child > 0) waitpid(child, NULL, 0);
  *count = found;
  return has_answer ? OPENREG_SUCCESS : fail("Cannot list the OpenCL devices. Try `clinfo`.");
}

OpenregStatus start(void) {
  HOLD_LOCK;
  if (context) return OPENREG_SUCCESS;
  const int count = find_devices();
  cl_int code;
  const cl_context made = clCreateContext(NULL, count, devices, NULL, NULL, &code);
  CHECK(code, "clCreateContext");
  for (int i = 0; i < count; ++i) {
    transfers[i] = clCreateCommandQueueWithProperties(made, devices[i], NULL, &code);
    CHECK(code, "clCreateCommandQueueWithProperties");
  }
  context = made;
  return OPENREG_SUCCESS;
}

static OpenregStatus device_info(int device, OpenregDeviceInfo* info) {
  if (start() != OPENREG_SUCCESS) return OPENREG_ERROR;
  char name[1024];
  TRY(clGetDeviceInfo(devices[device], CL_DEVICE_NAME, sizeof(name), name, NULL));
  snprintf(info->name, sizeof(info->name), "%.127s", name);
  HOLD_LOCK;
  info->total_memory = property(devices[device], CL_DEVICE_GLOBAL_MEM_SIZE);
  info->free_memory = info->total_memory - used[device];
  return OPENREG_SUCCESS;
}

static OpenregStatus device_alloc(int device, size_t bytes, void** pointer) {
  if (start() != OPENREG_SUCCESS) return OPENREG_ERROR;
  HOLD_LOCK;
  const size_t room = property(devices[device], CL_DEVICE_GLOBAL_MEM_SIZE) - used[device];
  *pointer = bytes <= room ? clSVMAlloc(context, CL_MEM_READ_WRITE, bytes, kAlignment) : NULL;
  if (!*pointer) return OPENREG_OUT_OF_MEMORY;
  struct Allocation* newest = malloc(sizeof(*newest));
  *newest = (struct Allocation){*pointer, bytes, allocations};
  allocations = newest;
  used[device] += bytes;
  return OPENREG_SUCCESS;
}

static OpenregStatus device_free(int device, void* pointer) {
  HOLD_LOCK;
  struct Allocation** link = &allocations;
  while ((*link)->pointer != pointer) link = &(*link)->older;
  struct Allocation* found = *link;
  *link = found->older;
  used[device] -= found->bytes;
  free(found);
  clSVMFree(context, pointer);
  return OPENREG_SUCCESS;
}

static OpenregStatus copy(int device, void* to, const void* from, size_t bytes,
                          OpenregCopyKind kind, OpenregStream stream) {
  if (bytes == 0) return OPENREG_SUCCESS;
  if (!stream) {
    TRY(clEnqueueSVMMemcpy(transfers[device], CL_TRUE, to, from, bytes, 0, NULL, NULL));
    return OPENREG_SUCCESS;
  }
  HOLD_LOCK;
  cl_event command;
  TRY(clEnqueueSVMMemcpy(stream->queue, CL_FALSE, to, from, bytes, 0, NULL, &command));
  return submit(stream, command);
}

const OpenregDriver* openreg_driver(void) {
  static OpenregDriver driver = {
      .version = OPENREG_DRIVER_VERSION,
      .size = sizeof(OpenregDriver),
      .device_count = device_count,
      .device_info = device_info,
      .alloc = device_alloc,
      .free = device_free,
      .copy = copy,
      .last_error = ocl_last_error,
  };
  add_streams(&driver);
  return &driver;
}
