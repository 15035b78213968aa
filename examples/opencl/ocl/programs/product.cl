// Each work item multiplies one row by one column. The operands point at their first elements.
kernel void run(PARAMETERS) {
  const long i = get_global_id(0), length = launch.extras[0];
  if (i >= launch.items) return;
  const long row = OFFSET(1, i), column = OFFSET(2, i);
  T total = 0;
  for (long k = 0; k < length; ++k) {
    total += LOAD(1, row + k * launch.extras[1]) * LOAD(2, column + k * launch.extras[2]);
  }
  STORE(OFFSET(0, i), total);
}
