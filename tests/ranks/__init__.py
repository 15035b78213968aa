"""Tests that every rank of a job runs together. tests/test_distributed.py starts them."""
