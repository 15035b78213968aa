/* A stream is an in-order command queue, and an event is the latest marker that was put in one. */
#include <stdlib.h>

#include "ocl.h"

struct OpenregEventImpl {
  cl_event marker;
};

static OpenregStream newest_stream;

static void replace(cl_event* slot, cl_event event) {
  if (*slot) clReleaseEvent(*slot);
  *slot = event;
}

OpenregStatus submit(OpenregStream stream, cl_event command) {
  replace(&stream->last, command);
  TRY(clFlush(stream->queue));
  return OPENREG_SUCCESS;
}

static OpenregStatus query(const cl_event* slot) {
  HOLD_LOCK;
  cl_int state = CL_COMPLETE;
  if (*slot)
    TRY(clGetEventInfo(*slot, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, NULL));
  if (state > CL_COMPLETE) return OPENREG_NOT_READY;
  CHECK(state, "a queued command");
  return OPENREG_SUCCESS;
}

static OpenregStatus wait_for(const cl_event* slot) {
  cl_event event;
  {
    HOLD_LOCK;
    if (!(event = *slot)) return OPENREG_SUCCESS;
    clRetainEvent(event);
  }
  const cl_int code = clWaitForEvents(1, &event);
  clReleaseEvent(event);
  CHECK(code, "a queued command");
  return OPENREG_SUCCESS;
}

static OpenregStatus synchronize(int device) {
  pthread_mutex_lock(&lock);
  OpenregStream stream = newest_stream;
  pthread_mutex_unlock(&lock);
  for (; stream; stream = stream->older) {
    if (stream->device == device && wait_for(&stream->last)) return OPENREG_ERROR;
  }
  return OPENREG_SUCCESS;
}

/* Core OpenCL has no priorities. */
static OpenregStatus stream_create(int device, int high_priority, OpenregStream* stream) {
  if (start() != OPENREG_SUCCESS) return OPENREG_ERROR;
  const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  cl_int code;
  const cl_command_queue queue =
      clCreateCommandQueueWithProperties(context, devices[device], timed, &code);
  CHECK(code, "clCreateCommandQueueWithProperties");
  HOLD_LOCK;
  *stream = malloc(sizeof(**stream));
  **stream = (struct OpenregStreamImpl){queue, NULL, device, newest_stream};
  newest_stream = *stream;
  return OPENREG_SUCCESS;
}

static OpenregStatus stream_query(OpenregStream stream) {
  return query(&stream->last);
}

static OpenregStatus hold_until(OpenregStream stream, cl_event event) {
  cl_event command;
  TRY(clEnqueueBarrierWithWaitList(stream->queue, 1, &event, &command));
  return submit(stream, command);
}

static OpenregStatus stream_wait_event(OpenregStream stream, OpenregEvent event) {
  HOLD_LOCK;
  return hold_until(stream, event->marker);
}

typedef struct {
  void (*callback)(void*);
  void* argument;
  cl_event earlier_work;
  cl_event returned;
} HostCall;

static void* run_host_call(void* pointer) {
  HostCall* call = pointer;
  wait_for(&call->earlier_work);
  call->callback(call->argument);
  clSetUserEventStatus(call->returned, CL_COMPLETE);
  replace(&call->earlier_work, NULL);
  replace(&call->returned, NULL);
  free(call);
  return NULL;
}

/* OpenCL's own event callbacks may not block, so each of these gets a thread. */
static OpenregStatus stream_callback(OpenregStream stream, void (*callback)(void*),
                                     void* argument) {
  cl_int code;
  const cl_event returned = clCreateUserEvent(context, &code);
  CHECK(code, "clCreateUserEvent");
  HOLD_LOCK;
  HostCall* call = malloc(sizeof(*call));
  *call = (HostCall){callback, argument, stream->last, returned};
  if (stream->last) clRetainEvent(stream->last);
  /* The thread's first step takes the lock, so it runs only once the stream is held. */
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_host_call, call) != 0) return fail("Cannot start a thread");
  pthread_detach(thread);
  return hold_until(stream, returned);
}

static OpenregStatus event_create(int device, OpenregEvent* event) {
  *event = calloc(1, sizeof(**event));
  return OPENREG_SUCCESS;
}

static OpenregStatus event_destroy(OpenregEvent event) {
  replace(&event->marker, NULL);
  free(event);
  return OPENREG_SUCCESS;
}

static OpenregStatus event_record(OpenregEvent event, OpenregStream stream) {
  HOLD_LOCK;
  cl_event marker;
  TRY(clEnqueueMarkerWithWaitList(stream->queue, 0, NULL, &marker));
  clRetainEvent(marker);
  replace(&event->marker, marker);
  return submit(stream, marker);
}

static OpenregStatus event_query(OpenregEvent event) {
  return query(&event->marker);
}

static OpenregStatus event_synchronize(OpenregEvent event) {
  return wait_for(&event->marker);
}

static OpenregStatus event_elapsed(OpenregEvent start, OpenregEvent end, double* milliseconds) {
  HOLD_LOCK;
  cl_long from, to;
  TRY(clGetEventProfilingInfo(start->marker, CL_PROFILING_COMMAND_END, sizeof(from), &from, NULL));
  TRY(clGetEventProfilingInfo(end->marker, CL_PROFILING_COMMAND_END, sizeof(to), &to, NULL));
  *milliseconds = (to - from) / 1e6;
  return OPENREG_SUCCESS;
}

void add_streams(OpenregDriver* driver) {
  driver->synchronize = synchronize;
  driver->stream_create = stream_create;
  driver->stream_query = stream_query;
  driver->stream_wait_event = stream_wait_event;
  driver->stream_callback = stream_callback;
  driver->event_create = event_create;
  driver->event_destroy = event_destroy;
  driver->event_record = event_record;
  driver->event_query = event_query;
  driver->event_synchronize = event_synchronize;
  driver->event_elapsed = event_elapsed;
}
