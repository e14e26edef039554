"""The Dirichlet-tree (Liu 2016, figure 7): 25 poses, told apart in four layers.

A pose is numbered five times its group of yaw, plus its group of tilt.
"""

import numpy as np

YAW, TILT = np.divmod(np.arange(25), 5)
_COARSE = np.array([0, 0, 1, 2, 2])

CLASS_OF_POSE = (np.zeros(25, int), _COARSE[YAW], YAW, 3 * YAW + _COARSE[TILT], np.arange(25))
"""Layer n has a sub-forest for each class of entry n, which tells apart those of entry n + 1."""
FLAT = CLASS_OF_POSE[0], CLASS_OF_POSE[-1]
"""One forest for all 25 poses, to compare the layers with."""
