"""Types of command-line values."""

import argparse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"use a whole number of 1 or more, not '{text}'")
    return int(text)
