// How every kernel finds its operands. launch.py defines T, the type to compute in, and the rest.
// Strides and dtypes are read at run time, so that few kernels have to be compiled.
#pragma OPENCL FP_CONTRACT OFF

typedef struct {
  long dtype;
  // The value of a NUMBER, or the bits of a FLOAT_NUMBER. Those have no memory.
  long number;
  // In elements, from the innermost dimension outwards.
  long strides[MAX_DIMS];
} Operand;

typedef struct {
  long items, dims;
  long extras[3];
  long sizes[MAX_DIMS];
  // The first is the output.
  Operand operands[MAX_OPERANDS];
} Launch;

#define PARAMETERS \
  global void *p0, global void *p1, global void *p2, global void *p3, global void *p4, Launch launch
// Where operand n has the element with this index in row-major order.
#define OFFSET(n, index) offset(&launch, n, index)
#define LOAD(n, at) load(p##n, &launch.operands[n], at)
#define STORE(at, value) store(p0, launch.operands[0].dtype, at, value)

long offset(const Launch* launch, int operand, long index) {
  long at = 0;
  for (int dim = 0; dim < launch->dims; ++dim) {
    at += index % launch->sizes[dim] * launch->operands[operand].strides[dim];
    index /= launch->sizes[dim];
  }
  return at;
}

T load(global const void* data, const Operand* operand, long at) {
  switch (operand->dtype) {
    case NUMBER: return operand->number;
    case FLOAT_NUMBER: return as_float((int)operand->number);
    case FLOAT32: return ((global const float*)data)[at];
    case INT64: return ((global const long*)data)[at];
    case INT32: return ((global const int*)data)[at];
    default: return ((global const uchar*)data)[at];
  }
}

void store(global void* data, long dtype, long at, T value) {
  switch (dtype) {
    case FLOAT32: ((global float*)data)[at] = value; break;
    case INT64: ((global long*)data)[at] = value; break;
    case INT32: ((global int*)data)[at] = value; break;
    case UINT8: ((global uchar*)data)[at] = (long)value; break;
    default: ((global uchar*)data)[at] = value != 0;
  }
}
