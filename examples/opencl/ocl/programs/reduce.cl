// The input is rows of `length` elements. Each work item folds one chunk of a row with EXPRESSION.
kernel void run(PARAMETERS) {
  const long i = get_global_id(0), length = launch.extras[0], chunk = launch.extras[1];
  if (i >= launch.items) return;
  const long chunks = (length + chunk - 1) / chunk, row = i / chunks * length;
  const long first = i % chunks * chunk, end = min(first + chunk, length);
  T a = LOAD(1, OFFSET(1, row + first));
  for (long j = first + 1; j < end; ++j) {
    const T b = LOAD(1, OFFSET(1, row + j));
    a = EXPRESSION;
  }
  STORE(i, a);
}
