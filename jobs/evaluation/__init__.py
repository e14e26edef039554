"""`hpe evaluate`: measure the models. Each study returns named tables."""

import pandas as pd

Tables = dict[str, pd.DataFrame]
