"""Small frames from the ads' own files, to show what is on screen at each part of a curve."""

import io
import logging
import math
import posixpath
from collections.abc import Iterable
from typing import BinaryIO

import av
from PIL import Image

from hpe.jobs import locations
from hpe.jobs.inputs import listed, recordings
from hpe.jobs.inputs.listed import default_id
from hpe.schemas.errors import InputError, VideoError
from hpe.video import container
from hpe.video.upright import Uprighter

log = logging.getLogger("hpe")

SIDE_PX = 320

Frames = dict[int, bytes]
"""A JPEG from the middle of each second."""


def _frames(file: BinaryIO, start_s: float, seconds: int) -> Frames:
    found: Frames = {}
    with container.opened(file) as (video, stream):
        upright, first_s = None, None
        for number, frame in enumerate(video.decode(stream)):
            t_s = number / float(stream.guessed_rate or 25) if frame.time is None else frame.time
            first_s = t_s if first_s is None else first_s
            second = math.floor(t_s - first_s - start_s - 0.5)
            if second >= seconds:
                break
            if second >= 0 and second not in found:
                upright = upright or Uprighter(frame, stream.sample_aspect_ratio, SIDE_PX, 0)
                buffer = io.BytesIO()
                Image.fromarray(upright(frame).bgr[..., ::-1]).save(buffer, "JPEG", quality=72)
                found[second] = buffer.getvalue()
    return found


def read(folder: locations.Location, ads: Iterable[tuple[str, float, float]]) -> dict[str, Frames]:
    """Take each ad's id, which names its file, with its start in that file and its length."""
    with locations.reading_input(folder):
        filesystem, root = locations.resolve(folder)
        if not filesystem.isdir(root):
            raise InputError(f"{locations.redacted(str(folder))} is not a folder of creatives.")
        paths: dict[str, str] = {}
        for path in sorted(listed.folder_contents(filesystem, root).files):
            if posixpath.splitext(path)[1].lower() in recordings.VIDEO_SUFFIXES:
                paths.setdefault(default_id(posixpath.basename(path)).strip(), path)
        found = {}
        for ad_id, start_s, duration_s in (ad for ad in ads if ad[0] in paths):
            try:
                with filesystem.open(paths[ad_id], "rb") as file:
                    found[ad_id] = _frames(file, start_s, math.ceil(duration_s))
            except (VideoError, av.FFmpegError) as error:
                log.warning("No frames of %s: %s", posixpath.basename(paths[ad_id]), error)
    return found
