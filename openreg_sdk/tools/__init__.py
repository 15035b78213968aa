"""Tools that watch a running program."""
