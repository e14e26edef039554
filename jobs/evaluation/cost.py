"""What each model costs on one core, beside the teachers in the same run."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from hpe import models
from hpe.jobs.evaluation import Tables, footage
from hpe.schemas.choices import EstimatorName
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training.teachers import FsaNet, YuNetN

ROUNDS = 15


def _timed(calls: dict[str, Callable[[], object]], unit: str) -> pd.DataFrame:
    """The calls take turns, so that a busy moment slows them alike. The first is the yardstick."""
    times_ms = np.zeros((ROUNDS, len(calls)))
    for row in times_ms:
        for index, call in enumerate(calls.values()):
            call()  # warms the caches
            started = time.process_time()
            call()
            row[index] = 1000 * (time.process_time() - started)
    median = np.median(times_ms, axis=0)
    return pd.DataFrame({"model": list(calls), unit: median, "ratio": median / median[0]})


def evaluate(clip: Path, teachers: Path) -> Tables:
    picture = next(footage.samples(footage.clips(clip)[0], 1))
    yunet, fsanet = YuNetN(teachers), FsaNet(teachers)
    found = yunet(picture.bgr).xywh[:1]
    if not len(found):
        raise InputError(f"The first frame of {clip} has no face to time the estimators on.")
    detectors: dict[str, Callable[[], object]] = {"YuNet-n": partial(yunet, picture.bgr)}
    for detector in ("net", "skin", "viola-jones"):
        detectors[detector] = partial(models.load(Extraction(detector=detector)).detector, picture)
    estimators: dict[str, Callable[[], object]] = {
        "one FSA-Net": lambda: fsanet.sessions[0].run(
            None, {"input": fsanet.prepared(picture.bgr, found[0])}
        )
    }
    for name in get_args(EstimatorName):
        estimators[name] = partial(
            models.load(Extraction(estimator=name)).estimator, picture, found
        )
    height, width = picture.grey.shape
    return {
        "detectors": _timed(detectors, f"ms_for_{width}x{height}"),
        "estimators": _timed(estimators, "ms_a_face"),
    }
