"""Run functions on Dask, each in a child process that can be killed. Knows nothing of video."""
