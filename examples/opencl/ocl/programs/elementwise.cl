// Each work item computes EXPRESSION, in terms of a, b, c and d, for one element.

// As on CUDA, dividing an integer by zero gives some value and no error.
long divide(long a, long b) {
  return b == 0 ? 0 : b == -1 ? -a : a / b;
}

long floor_divide(long a, long b) {
  const long quotient = divide(a, b);
  return quotient - (quotient * b != a && (a < 0) != (b < 0));
}

// floor(a / b) is off by one where the quotient rounds up to a whole number.
float floor_divide_floats(float a, float b) {
  if (b == 0) return a / b;
  const float rest = fmod(a, b);
  return rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

long power(long base, long exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  ulong result = 1, square = base;
  for (ulong bits = abs(exponent); bits; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}

kernel void run(PARAMETERS) {
  const long i = get_global_id(0);
  if (i >= launch.items) return;
  const T a = LOAD(1, OFFSET(1, i)), b = LOAD(2, OFFSET(2, i));
  const T c = LOAD(3, OFFSET(3, i)), d = LOAD(4, OFFSET(4, i));
  STORE(OFFSET(0, i), EXPRESSION);
}
