- reason: A CPU-only test that sends its tensors back from forked DataLoader workers.
  cause: device type
  cases:
    - test_sparse.py::TestSparseAny::test_dataloader_*
