// Runs EXPRESSION for each element that a mask selects. `packed` is its place among those.
kernel void run(PARAMETERS) {
  const long i = get_global_id(0);
  if (i >= launch.items || !LOAD(1, OFFSET(1, i))) return;
  const long packed = ((global const long*)p2)[i] - 1;
  EXPRESSION;
}
