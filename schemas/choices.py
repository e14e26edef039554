"""The names that settings choose among. The command line needs them before it has parsed."""

from typing import Literal

DetectorName = Literal["net", "viola-jones", "skin", "yunet"]
EstimatorName = Literal["net", "coarse-to-fine", "dirichlet-forest"]
RuleName = Literal["calibrated", "base-frame"]
DateOrder = Literal["DMY", "MDY"]
Impressions = Literal["people", "sets"]
