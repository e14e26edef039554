"""Read recordings, manifests and logs as they really arrive."""
