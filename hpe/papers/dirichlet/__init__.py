"""Liu et al. 2016: head pose from a Dirichlet-tree of random forests over facial patches."""
