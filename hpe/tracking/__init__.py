"""Follow faces from sample to sample, and their places while they cannot be seen."""
