"""Decide which videos to decode, and turn each into its `frames`, `faces` and `bodies`."""
