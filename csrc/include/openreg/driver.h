/* The contract between the runtime and a device.
 *
 * A driver is a shared library that exports openreg_driver(). It moves bytes and orders work.
 * Caching, statistics, the current device and stream, and random numbers belong to the runtime.
 *
 * Any function may be called from any thread, concurrently. device_count and host_offset must not
 * start the device: they are called in processes that go on to fork.
 */
#ifndef OPENREG_DRIVER_H
#define OPENREG_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPENREG_API __attribute__((visibility("default")))

/* Changes when an entry changes its meaning. New entries are appended and found by `size`. */
#define OPENREG_DRIVER_VERSION 1

typedef enum {
  OPENREG_SUCCESS = 0,
  OPENREG_NOT_READY,     /* From the two queries: work is still pending. */
  OPENREG_OUT_OF_MEMORY, /* From the two allocators: the runtime flushes its cache and retries. */
  OPENREG_ERROR          /* last_error() says why. */
} OpenregStatus;

typedef enum {
  OPENREG_HOST_TO_DEVICE,
  OPENREG_DEVICE_TO_HOST,
  OPENREG_DEVICE_TO_DEVICE /* Within one device. */
} OpenregCopyKind;

typedef struct {
  char name[128];
  size_t total_memory;
  size_t free_memory;
} OpenregDeviceInfo;

typedef struct OpenregStreamImpl* OpenregStream;
typedef struct OpenregEventImpl* OpenregEvent;

typedef struct {
  uint32_t version; /* OPENREG_DRIVER_VERSION */
  uint32_t size;    /* sizeof(OpenregDriver) */

  /* Required. */
  OpenregStatus (*device_count)(int* count);
  OpenregStatus (*device_info)(int device, OpenregDeviceInfo* info);
  /* Aligned to 64 bytes or more. The runtime does arithmetic on the pointer and never reads through
   * it. Live allocations do not overlap, even on different devices. */
  OpenregStatus (*alloc)(int device, size_t bytes, void** pointer);
  /* Called only when no pending work uses the memory. */
  OpenregStatus (*free)(int device, void* pointer);
  /* Queued on `stream`, in which case any host memory is pinned. With a null stream the copy is
   * ordered after nothing and is complete on return. */
  OpenregStatus (*copy)(int device, void* to, const void* from, size_t bytes, OpenregCopyKind kind,
                        OpenregStream stream);
  /* Waits for all work that was queued on the device before the call. */
  OpenregStatus (*synchronize)(int device);
  /* Describes the calling thread's latest OPENREG_ERROR. */
  const char* (*last_error)(void);

  /* Streams and events: all or none. A stream is an in-order queue that lives until exit. */
  OpenregStatus (*stream_create)(int device, int high_priority, OpenregStream* stream);
  OpenregStatus (*stream_query)(OpenregStream stream);
  /* Later work on `stream` waits for the event's latest record as of this call. */
  OpenregStatus (*stream_wait_event)(OpenregStream stream, OpenregEvent event);
  /* Runs `callback` on the host, in stream order. */
  OpenregStatus (*stream_callback)(OpenregStream stream, void (*callback)(void*), void* argument);
  OpenregStatus (*event_create)(int device, OpenregEvent* event);
  /* May be called while a record or a wait is pending. */
  OpenregStatus (*event_destroy)(OpenregEvent event);
  /* An event is recorded before it is queried or waited for. */
  OpenregStatus (*event_record)(OpenregEvent event, OpenregStream stream);
  OpenregStatus (*event_query)(OpenregEvent event);
  OpenregStatus (*event_synchronize)(OpenregEvent event);
  /* Called only when both events are complete. */
  OpenregStatus (*event_elapsed)(OpenregEvent start, OpenregEvent end, double* milliseconds);

  /* Pinned host memory, aligned to 64 bytes or more: both or none. */
  OpenregStatus (*pinned_alloc)(size_t bytes, void** pointer);
  OpenregStatus (*pinned_free)(void* pointer);

  /* Host mapping, optional: the host sees device address p at p + offset, on every device.
   * Reference kernels need it. */
  OpenregStatus (*host_offset)(ptrdiff_t* offset);
} OpenregDriver;

OPENREG_API const OpenregDriver* openreg_driver(void);

#ifdef __cplusplus
}
#endif

#endif
