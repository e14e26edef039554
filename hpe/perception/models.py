"""From the names in the settings to the models themselves."""

from functools import lru_cache
from pathlib import Path

import cv2

from hpe import weights
from hpe.papers import detectors
from hpe.perception import published
from hpe.perception.analyzer import FaceAnalyzer
from hpe.perception.eyes import EyeNet
from hpe.perception.faces import Detector, Estimator, FaceNet, NetDetector
from hpe.perception.people import PersonDetector
from hpe.schemas.errors import ModelError
from hpe.schemas.settings import Extraction

_FILE_OF_DETECTOR = {"net": weights.DETECTOR, "skin": weights.SKIN}
_FILE_OF_ESTIMATOR = {
    "net": weights.FACE,
    "coarse-to-fine": weights.COARSE_TO_FINE,
    "dirichlet-forest": weights.DIRICHLET_FOREST,
}


def _uses_face_net(settings: Extraction) -> bool:
    return "net" in (settings.detector, settings.estimator)


def files(settings: Extraction) -> list[Path]:
    names = {_FILE_OF_ESTIMATOR[settings.estimator]}
    found = []
    if settings.detector == "viola-jones":
        found = [detectors.FRONTAL, detectors.PROFILE]
    elif settings.detector == "yunet":
        found = [published.locate_yunet(settings.model_dir)]
    else:
        names.add(_FILE_OF_DETECTOR[settings.detector])
    if settings.estimator == "net":
        names.add(weights.EYES)
    if _uses_face_net(settings):
        names |= {weights.FACE, weights.PEOPLE}
    found += [weights.locate(name, settings.model_dir) for name in sorted(names)]
    for path in found:
        if not path.is_file():
            raise ModelError(f"The model file {path} does not exist.")
    if settings.model_dir and settings.model_dir not in {path.parent for path in found}:
        raise ModelError(
            f"{settings.model_dir} has none of the models in use: {', '.join(sorted(names))}."
        )
    return found


def versions(settings: Extraction) -> dict[str, str]:
    return {path.name: _sha256(path, path.stat().st_mtime_ns) for path in files(settings)}


@lru_cache
def _sha256(path: Path, _file_time: int) -> str:
    return weights.sha256(path)


def load(settings: Extraction) -> FaceAnalyzer:
    """Models are kept for the life of the process, unless their files change."""
    return _load(settings, tuple(path.stat().st_mtime_ns for path in files(settings)))


@lru_cache(maxsize=2)
def _load(settings: Extraction, _file_times: tuple[int, ...]) -> FaceAnalyzer:
    cv2.setNumThreads(1)
    face_net = None
    if _uses_face_net(settings):
        face_net = FaceNet(weights.locate(weights.FACE, settings.model_dir), settings.provider)
    eye_net = None
    if settings.estimator == "net":  # it needs a head's roll, which the papers' estimators lack
        eye_net = EyeNet(weights.locate(weights.EYES, settings.model_dir), settings.provider)
    return FaceAnalyzer(_detector(settings), _estimator(settings, face_net), face_net, eye_net)


def person_detector(settings: Extraction) -> PersonDetector | None:
    """The papers' pipelines, which run no network, have none."""
    if not _uses_face_net(settings):
        return None
    path = weights.locate(weights.PEOPLE, settings.model_dir)
    return _person_detector(path, settings.provider, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _person_detector(path: Path, provider: str, _file_time: int) -> PersonDetector:
    return PersonDetector(path, provider)


def _detector(settings: Extraction) -> Detector:
    if settings.detector == "viola-jones":
        return detectors.ViolaJones()
    if settings.detector == "yunet":
        return published.YuNet(published.locate_yunet(settings.model_dir))
    path = weights.locate(_FILE_OF_DETECTOR[settings.detector], settings.model_dir)
    if settings.detector == "skin":
        from hpe.papers.detectors import SkinDetector

        return SkinDetector.load(path)
    return NetDetector(path, settings.provider)


def _estimator(settings: Extraction, face_net: FaceNet | None) -> Estimator:
    path = weights.locate(_FILE_OF_ESTIMATOR[settings.estimator], settings.model_dir)
    if settings.estimator == "coarse-to-fine":
        from hpe.papers.coarse_to_fine import CoarseToFine

        return CoarseToFine.load(path)
    if settings.estimator == "dirichlet-forest":
        from hpe.papers.dirichlet import DirichletForest

        return DirichletForest.load(path)
    assert face_net is not None
    return face_net
