"""The metrics, as pure functions: from a date's rows to tallies, and from those to figures."""
