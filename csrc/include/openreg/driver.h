/* The contract between the runtime and a device. `openreg check-driver` tests a driver against it.
 *
 * A driver is a shared library that exports openreg_driver(). It moves bytes and orders work.
 * Caching, statistics, the current device and stream, and random numbers belong to the runtime.
 *
 * Any function may be called from any thread, concurrently. The runtime passes only devices that
 * exist, and pointers and handles that the driver gave it.
 *
 * Loading the library, openreg_driver(), device_count and host_offset must not start the device:
 * a child that is forked after them may go on to use it.
 */
#ifndef OPENREG_DRIVER_H
#define OPENREG_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPENREG_API __attribute__((visibility("default")))

/* Changes when an entry changes its meaning, and the runtime refuses any other version. New entries
 * are appended: those beyond a table's `size` count as null. */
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
  char name[128];      /* Null-terminated. */
  size_t total_memory; /* In bytes. */
  size_t free_memory;  /* An estimate, and at most total_memory. */
} OpenregDeviceInfo;

typedef struct OpenregStreamImpl* OpenregStream;
typedef struct OpenregEventImpl* OpenregEvent;

typedef struct {
  uint32_t version; /* OPENREG_DRIVER_VERSION */
  uint32_t size;    /* sizeof(OpenregDriver) */

  /* Required. */
  /* At most 32, and 0 on a machine without the hardware. It never changes. */
  OpenregStatus (*device_count)(int* count);
  OpenregStatus (*device_info)(int device, OpenregDeviceInfo* info);
  /* Aligned to 64 bytes or more. The runtime does arithmetic on the pointer and never reads through
   * it. Live allocations do not overlap, even on different devices. `bytes` is never 0. If there is
   * no room, whatever the size, the status is OPENREG_OUT_OF_MEMORY and the device stays usable. */
  OpenregStatus (*alloc)(int device, size_t bytes, void** pointer);
  /* Called only when no pending work uses the memory. */
  OpenregStatus (*free)(int device, void* pointer);
  /* Takes any offset into an allocation and any size, 0 included. The two ranges do not overlap.
   * Queued on `stream`, in which case any host memory is pinned. With a null stream the copy waits
   * for no stream and is complete on return. */
  OpenregStatus (*copy)(int device, void* to, const void* from, size_t bytes, OpenregCopyKind kind,
                        OpenregStream stream);
  /* Waits for all work that was queued on the device before the call. */
  OpenregStatus (*synchronize)(int device);
  /* Describes the calling thread's latest OPENREG_ERROR. */
  const char* (*last_error)(void);

  /* Streams and events: all or none. With none, all work must be complete when its call returns.
   *
   * A stream is a non-null handle to an in-order queue, and lives until exit. A call that queues
   * work does not wait for earlier work, and what it queues starts with no further call. A stream
   * that is held up does not hold up another. */
  OpenregStatus (*stream_create)(int device, int high_priority, OpenregStream* stream);
  /* OPENREG_NOT_READY while it has unfinished work. OPENREG_SUCCESS after a wait for all of it,
   * and only once every event that was recorded on it is complete. */
  OpenregStatus (*stream_query)(OpenregStream stream);
  /* Later work on `stream` waits for the event's latest record as of this call. The event may be
   * another device's. */
  OpenregStatus (*stream_wait_event)(OpenregStream stream, OpenregEvent event);
  /* Runs `callback` on a thread of the driver's, in stream order. Later work waits for its return.
   * It may block, and may make copies with a null stream. */
  OpenregStatus (*stream_callback)(OpenregStream stream, void (*callback)(void*), void* argument);
  OpenregStatus (*event_create)(int device, OpenregEvent* event);
  /* May be called while a record or a wait is pending. */
  OpenregStatus (*event_destroy)(OpenregEvent event);
  /* The event completes when the stream's work so far does. This replaces its earlier record. An
   * event is recorded before it is queried or waited for, and only on its own device. */
  OpenregStatus (*event_record)(OpenregEvent event, OpenregStream stream);
  OpenregStatus (*event_query)(OpenregEvent event);
  OpenregStatus (*event_synchronize)(OpenregEvent event);
  /* The time between their completions. Called only when both are complete. */
  OpenregStatus (*event_elapsed)(OpenregEvent start, OpenregEvent end, double* milliseconds);

  /* Pinned host memory, aligned to 64 bytes or more: both or none. With none, the runtime takes
   * ordinary memory for it. */
  OpenregStatus (*pinned_alloc)(size_t bytes, void** pointer);
  OpenregStatus (*pinned_free)(void* pointer);

  /* Host mapping, optional: the host sees device address p at p + offset, on every device.
   * Reference kernels need it. */
  OpenregStatus (*host_offset)(ptrdiff_t* offset);
} OpenregDriver;

/* The first call that a driver gets. The table lives until exit. */
OPENREG_API const OpenregDriver* openreg_driver(void);

#ifdef __cplusplus
}
#endif

#endif
