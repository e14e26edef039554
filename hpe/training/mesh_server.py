"""Run MediaPipe's face mesh on the RGB squares that arrive on stdin, and answer on stdout.

MediaPipe needs an older NumPy than hpe does, so another environment's Python runs this file, and
it imports nothing of hpe. Arguments: the model file, the squares' side, and blendshape names.
Each answer is float32: those blendshapes, then x, y, z of each landmark; all NaN for no face.
"""

import importlib
import sys

import numpy as np

LANDMARKS = 478


def serve(model: str, side: int, names: list[str]) -> None:
    mediapipe = importlib.import_module("mediapipe")
    vision = mediapipe.tasks.vision
    landmarker = vision.FaceLandmarker.create_from_options(
        vision.FaceLandmarkerOptions(
            mediapipe.tasks.BaseOptions(model_asset_path=model),
            output_face_blendshapes=True,
            min_face_detection_confidence=0.2,
        )
    )
    while pixels := sys.stdin.buffer.read(side * side * 3):
        rgb = np.frombuffer(pixels, np.uint8).reshape(side, side, 3).copy()
        found = landmarker.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb))
        answer = np.full(len(names) + 3 * LANDMARKS, np.nan, np.float32)
        if found.face_landmarks:
            scores = {shape.category_name: shape.score for shape in found.face_blendshapes[0]}
            points = [value for p in found.face_landmarks[0] for value in (p.x, p.y, p.z)]
            answer[:] = [scores[name] for name in names] + points
        sys.stdout.buffer.write(answer.tobytes())
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
