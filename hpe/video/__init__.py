"""Decoding: a file object in, upright pictures and their times out."""
