"""A small rendered panel, which needs no extra and no data."""
