"""Files as cameras and recorders write them, of pictures that show their own number."""

import struct
from datetime import datetime, timedelta
from fractions import Fraction

import av
import numpy as np

from tests.staging import film

FPS, BITS = 15, 12

# A key frame every two seconds, and B-frames wherever the codec has them.
CODECS = {
    "h264": ("libx264", {"g": "30", "bf": "3", "x264-params": "b-adapt=0:scenecut=0"}),
    "hevc": (
        "libx265",
        {
            "preset": "ultrafast",
            "x265-params": "log-level=none:keyint=30:scenecut=0:bframes=3:pools=none",
        },
    ),
    "vp8": ("libvpx", {"g": "30", "keyint_min": "30", "cpu-used": "8", "deadline": "realtime"}),
    "vp9": ("libvpx-vp9", {"g": "30", "keyint_min": "30", "cpu-used": "8", "deadline": "realtime"}),
    "av1": ("libsvtav1", {"g": "30", "preset": "12"}),
    "mpeg2": ("mpeg2video", {"g": "30", "bf": "2", "sc_threshold": "1000000000"}),
    "mpeg4": ("mpeg4", {"g": "30", "bf": "2", "sc_threshold": "1000000000"}),
    "wmv": ("wmv2", {"g": "30", "sc_threshold": "1000000000"}),
    "mjpeg": ("mjpeg", {}),
}


def numbered(number):
    bits = (number >> np.arange(BITS)) & 1
    return np.kron(bits[None, :, None], np.full((64, 16, 3), 160)).astype(np.uint8) + 40


def number_in(picture):
    """None if the picture is not a clean one of `numbered`."""
    levels = picture.grey[8:56].reshape(-1, BITS, 16)[..., 4:-4].mean(axis=(0, 2))
    return int((levels > 120) @ (1 << np.arange(BITS))) if (abs(levels - 120) > 50).all() else None


def encode(path, codec, pictures, numbers=None, fps=FPS, options=None, **more):
    """Each picture is shown at its number of frames from the start."""
    name, usual = CODECS[codec]
    times = None if numbers is None else np.array(numbers) / fps
    more |= {"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {}
    chosen = usual | (options or {})
    return film(path, pictures, name, times, fps=fps, options=chosen, ticks_per_s=fps, **more)


def copy(source, path, change=lambda index, packet: packet, sound_from_s=None):
    """Remux without decoding. `change` may alter a packet, or return None to drop it."""
    with av.open(str(source)) as original, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(original.streams.video[0], opaque=True)
        if sound_from_s is not None:
            sound = output.add_stream("aac", rate=8000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f"), "fltp", "mono")
            silence.sample_rate, silence.time_base = 8000, Fraction(1, 8000)
            silence.pts = round(8000 * sound_from_s)
            output.mux(sound.encode(silence) + sound.encode())
        for index, packet in enumerate(p for p in original.demux(video=0) if p.size):
            if packet := change(index, packet):
                packet.stream = stream
                output.mux(packet)
    return path


def with_bytes(packet, content):
    changed = av.Packet(bytes(content))
    for name in ("pts", "dts", "duration", "time_base", "is_keyframe"):
        setattr(changed, name, getattr(packet, name))
    return changed


def dav(raw, path, numbers, fps=FPS):
    """Wrap a raw stream as Dahua's recorders do: a header and a trailer around each frame."""
    with av.open(str(raw)) as source, path.open("wb") as file:
        stream = source.streams.video[0]
        codec = {"h264": 8, "hevc": 12}[stream.codec_context.name]
        extra = bytes(
            [
                0x80,
                0,
                stream.codec_context.width // 8,
                stream.codec_context.height // 8,
                0x81,
                0,
                codec,
                fps,
            ]
        )
        for number, packet in zip(numbers, source.demux(stream), strict=False):
            when = datetime(2026, 3, 14, 20) + timedelta(seconds=number // fps)
            date = 26 << 26 | 3 << 22 | 14 << 17 | 20 << 12 | when.minute << 6 | when.second
            length, kind = 32 + len(extra) + packet.size, 0xFD if packet.is_keyframe else 0xFC
            fields = kind, number, length, date, round(1000 * number / fps) % 65536, len(extra)
            file.write(b"DHAV" + struct.pack("<B3xIIIHBx", *fields) + extra + bytes(packet))
            file.write(b"dhav" + struct.pack("<I", length))
    return path


def without_frame_rate(path, codec, pictures, fps=FPS):
    """x264 always writes its frame rate, so cut the part that holds it from each header."""
    if codec == "hevc":
        quiet = CODECS["hevc"][1]["x265-params"]
        options = {"x265-params": f"{quiet}:vui-timing-info=0"}
        return encode(path, codec, pictures, fps=fps, options=options)
    encode(path, codec, pictures, fps=fps, options={"profile": "baseline"})
    units = path.read_bytes().split(b"\0\0\1")
    path.write_bytes(b"\0\0\1".join(_without_vui(u) if u[:1] == b"\x67" else u for u in units))
    return path


def _without_vui(sps):
    bits, at = "".join(f"{byte:08b}" for byte in sps), 32
    for field in "uuuu1uu111":  # of a baseline header, up to the flag: Exp-Golomb or one bit
        at += 2 * (bits.index("1", at) - at) + 1 if field == "u" else 1
    kept = bits[:at] + "01"
    kept += "0" * (-len(kept) % 8)
    return int(kept, 2).to_bytes(len(kept) // 8)
