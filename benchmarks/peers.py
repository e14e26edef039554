"""What we are measured against. Runs as a script, since MediaPipe has an environment of its own.

Prints the seconds of start-up, the seconds of work, and the faces found in a sample.
"""

import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

SAMPLES_PER_S = 5


def plain_loop(teachers: str) -> Callable[[np.ndarray], int]:
    import cv2

    from hpe.perception.published import YoloxDetector
    from hpe.training.material import FsaNet, YuNetN

    cv2.setNumThreads(1)
    detector, estimator = YuNetN(Path(teachers)), FsaNet(Path(teachers))
    bodies, samples = YoloxDetector(Path(teachers) / "yolox_nano.onnx"), itertools.count()

    def faces(bgr: np.ndarray) -> int:
        if next(samples) % SAMPLES_PER_S == 0:  # once a second
            bodies.detect(bgr)
        scale = 640 / bgr.shape[1]
        found = detector(cv2.resize(bgr, None, fx=scale, fy=scale))
        return len([estimator(bgr, xywh / scale) for xywh in found.xywh])

    return faces


def face_mesh() -> Callable[[np.ndarray], int]:
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=4)
    return lambda bgr: len(mesh.process(bgr[..., ::-1].copy()).multi_face_landmarks or [])


def main(peer: str, video: str, teachers: str = "") -> None:
    started = time.perf_counter()
    faces = (
        plain_loop(teachers) if peer == "plain" else face_mesh() if peer == "mediapipe" else None
    )
    ready, counts = time.perf_counter(), []
    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        every = round(stream.average_rate / SAMPLES_PER_S)
        for index, frame in enumerate(container.decode(video=0)):
            if faces and index % every == 0:
                counts.append(faces(frame.to_ndarray(format="bgr24")))
    print(ready - started, time.perf_counter() - ready, np.mean(counts or [np.nan]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
