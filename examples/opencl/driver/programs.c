/* Compiling and launching kernels. These are for ocl/launch.py, and no part of the driver's table.
 */
#include "ocl.h"

/* The source has one kernel, named "run". The device has been started. */
OPENREG_API OpenregStatus ocl_compile(const char* source, cl_kernel* kernel) {
  cl_int code;
  const cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &code);
  CHECK(code, "clCreateProgramWithSource");
  char log[4000] = "";
  if ((code = clBuildProgram(program, 0, NULL, "-w", NULL, NULL)) == CL_SUCCESS) {
    *kernel = clCreateKernel(program, "run", &code);
  } else {
    clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, sizeof(log), log, NULL);
  }
  clReleaseProgram(program);
  return code == CL_SUCCESS ? OPENREG_SUCCESS : fail("OpenCL error %d in compiling\n%s", code, log);
}

/* The kernel takes the pointers, and then one structure by value. It gets `items` or a few more. */
OPENREG_API OpenregStatus ocl_launch(OpenregStream stream, cl_kernel kernel, size_t items,
                                     void** pointers, int pointer_count, const void* structure,
                                     size_t bytes) {
  /* One size for all launches, because some platforms compile again for each. */
  const size_t group = 64, total = (items + group - 1) / group * group;
  HOLD_LOCK;
  for (int i = 0; i < pointer_count; ++i) TRY(clSetKernelArgSVMPointer(kernel, i, pointers[i]));
  TRY(clSetKernelArg(kernel, pointer_count, bytes, structure));
  cl_event command;
  TRY(clEnqueueNDRangeKernel(stream->queue, kernel, 1, NULL, &total, &group, 0, NULL, &command));
  return submit(stream, command);
}
