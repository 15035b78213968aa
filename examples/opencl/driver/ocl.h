/* What the driver's files share. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <openreg/driver.h>
#include <pthread.h>

/* One context holds all devices, so that they can wait for each other's events. */
extern cl_context context;
extern cl_device_id devices[];

/* Makes the context, the first time. */
OpenregStatus start(void);

/* Sets the thread's last error. */
OpenregStatus fail(const char* format, ...);

#define CHECK(code, what) \
  if ((code) != CL_SUCCESS) return fail("OpenCL error %d in %s", code, what)
#define TRY(call)                \
  do {                           \
    const cl_int code_ = (call); \
    CHECK(code_, #call);         \
  } while (0)

/* One lock guards all lists and queueing, to the end of the block. Nothing waits under it. */
extern pthread_mutex_t lock;
static inline void unlock(int* unused) {
  pthread_mutex_unlock(&lock);
}
#define HOLD_LOCK __attribute__((cleanup(unlock))) int held_ = pthread_mutex_lock(&lock)

struct OpenregStreamImpl {
  cl_command_queue queue;
  /* OpenCL cannot ask a queue whether it is idle, so this is the event of its latest command. */
  cl_event last;
  int device;
  OpenregStream older;
};

/* Starts a command that was just enqueued under the lock, and takes over its event. */
OpenregStatus submit(OpenregStream stream, cl_event command);

void add_streams(OpenregDriver* driver);
