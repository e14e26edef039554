"""The Dirichlet-tree (Liu 2016, figure 7): 25 poses, told apart in four layers.

A pose's number is five times its yaw group plus its tilt group.
"""

import numpy as np

YAW, TILT = np.divmod(np.arange(25), 5)
_COARSE = np.array([0, 0, 1, 2, 2])

CLASS_OF_POSE = (np.zeros(25, int), _COARSE[YAW], YAW, 3 * YAW + _COARSE[TILT], np.arange(25))
"""Entry n maps each pose to its sub-forest in layer n, which predicts the class in entry n + 1."""
FLAT = CLASS_OF_POSE[0], CLASS_OF_POSE[-1]
"""One forest for all 25 poses, to compare the layers with."""
