"""The demo: its rendered clips are given tunes of its own making and logs, and the job is run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pandas as pd
from av.audio.stream import AudioStream
from av.container import OutputContainer
from scipy import signal

from hpe.jobs.commands import nightly
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.summary import Summary
from hpe.schemas import paths
from hpe.schemas.errors import InputError

RATE = 16_000

NOTE = "These recordings are staged: the homes are rendered, and the ads are invented."
CLIPS = Path(__file__).with_name("clips")
HOMES, SECONDS, AD_S = 16, 26, 6
CLOCK_ERRORS_S = {"home3": 6, "home6": -600}
"""How far wrong `wrong-clocks.csv` sets these homes' clocks."""


def compose(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Return two voices of random notes, which no other seed repeats."""
    sound = np.zeros(round(seconds * RATE), np.float32)
    for low_hz, longest_s in (130, 0.6), (300, 0.3):
        position = 0
        while position < len(sound):
            t = np.arange(round(rng.uniform(0.12, longest_s) * RATE), dtype=np.float32) / RATE
            phase = 2 * np.pi * low_hz * 2 ** rng.uniform(0, 1.5) * (t + rng.normal(0, 0.03) * t**2)
            partials = enumerate(rng.uniform(0.2, 1, 7).tolist(), 1)
            note = sum(strength / n * np.sin(n * phase) for n, strength in partials)
            note = note * np.minimum(t / 0.01, 1) * np.exp(-4 * t) * rng.uniform(0.4, 1)
            sound[position:][: len(t)] += note[: len(sound) - position]
            position += len(t)
    return 0.1 * sound / sound.std()


def in_a_room(rng: np.random.Generator, tv: np.ndarray, echo_s: float = 0.3) -> np.ndarray:
    """Add an echo and a hiss."""
    t = np.arange(round(echo_s * RATE)) / RATE
    response = rng.standard_normal(len(t)) * 10 ** (-3 * t / echo_s)
    response /= np.linalg.norm(response)
    response[0] = 1
    heard = signal.oaconvolve(tv, response.astype(np.float32))[: len(tv)]
    return 0.5 * heard + 0.005 * rng.standard_normal(len(tv), np.float32)


def add_stream(output: OutputContainer, codec: str = "aac", rate: int = RATE) -> AudioStream:
    stream = output.add_stream(codec, rate=rate, layout="mono")
    assert isinstance(stream, AudioStream)
    if codec == "aac":  # the default coder is several times slower
        stream.codec_context.bit_rate, stream.codec_context.options = 32_000, {"aac_coder": "fast"}
    return stream


def encode(output: OutputContainer, stream: AudioStream, sound: np.ndarray) -> None:
    for first in range(0, len(sound), RATE):
        samples = sound[None, first : first + RATE].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate, frame.pts = RATE, first
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def write_sound(path: Path, sound: np.ndarray, codec: str = "aac", rate: int = RATE) -> None:
    with av.open(str(path), "w") as output:
        encode(output, add_stream(output, codec, rate), sound)


def dub(video: Path, sound: np.ndarray, path: Path, codec: str = "aac") -> None:
    """Write the video's picture, as it is, with this sound."""
    with av.open(str(video)) as silent, av.open(str(path), "w") as output:
        picture = output.add_stream_from_template(silent.streams.video[0])
        stream = add_stream(output, codec)
        for packet in silent.demux(video=0):
            if packet.size:
                packet.stream = picture
                output.mux(packet)
        encode(output, stream, sound)


@dataclass(frozen=True)
class Ad:
    ad_id: str
    name: str
    brand: str
    appeal: tuple[float, float, float]
    """The chance of being watched, in each third."""


ADS = (
    Ad("DEMO-DOG", "Dog on a surfboard", "Seaside Snacks", (0.95, 0.98, 0.95)),
    Ad("DEMO-CAR", "Car on a coast road", "Example Motors", (0.8, 0.4, 0.25)),
    Ad("DEMO-LOAN", "Loan small print", "Sample Bank", (0.12, 0.08, 0.08)),
)


def scripted_rates() -> "pd.Series[float]":
    present = pd.read_csv(CLIPS / "truth.csv").query("state != 'absent'")
    return present.groupby("ad_id").attentive_s.mean().sort_values(ascending=False)


def stage(folder: Path) -> None:
    """Write the recordings, the creatives, the manifests, `ads.csv` and `truth.csv`."""
    tunes = {ad.ad_id: compose(np.random.default_rng([3, n]), AD_S) for n, ad in enumerate(ADS)}
    labels = pd.DataFrame(
        [(ad.ad_id, ad.name, ad.brand) for ad in ADS], columns=["ad_id", "name", "brand"]
    )
    airings, names = pd.read_csv(CLIPS / "ads.csv"), [f"home{n + 1}" for n in range(HOMES)]
    creatives = folder / "creatives"
    if not (creatives / "creatives.csv").exists():  # it is written last
        for number, name in enumerate(names):
            rng = np.random.default_rng([4, number])
            tv = compose(rng, SECONDS)
            for ad_id, start in airings.loc[
                airings.recording_id == name, ["ad_id", "start"]
            ].to_numpy():
                tv[start * RATE :][: AD_S * RATE] = tunes[ad_id]
            dub(CLIPS / f"{name}.mp4", in_a_room(rng, tv), folder / f"{name}.mp4")
        creatives.mkdir(exist_ok=True)
        for ad_id, tune in tunes.items():
            write_sound(creatives / f"{ad_id}.m4a", tune)
        labels.to_csv(creatives / "creatives.csv", index=False)
    manifest = pd.DataFrame(
        {"path": [f"{name}.mp4" for name in names], "recording_id": names, "household_id": names}
    )
    manifest.to_csv(folder / "recordings.csv", index=False)
    errors = [CLOCK_ERRORS_S.get(name, 0) for name in names]
    manifest.assign(clock_offset_s=errors).to_csv(folder / "wrong-clocks.csv", index=False)
    airings.merge(labels).to_csv(folder / "ads.csv", index=False)
    shutil.copyfile(CLIPS / "truth.csv", folder / "truth.csv")


def demo(folder: Path, workers: int | None = None) -> Summary:
    marker = folder / "STAGED.txt"
    is_ours = marker.is_file() and marker.read_text(encoding="utf-8").strip() == NOTE
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is in use, and not by this demo. Remove it, or name another with --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text(f"{NOTE}\n", encoding="utf-8")
    stage(folder)
    store = folder / "store"
    Files(store).write_json(paths.NOTE, NOTE)
    ads, creatives = folder / "ads.csv", folder / "creatives"
    return nightly.run(
        folder / "wrong-clocks.csv", store, ads=ads, creatives=creatives, workers=workers
    )


def clock_note(store: Store) -> str:
    found = store.sessions.set_index("session_id").clock_correction_s
    each = (
        f"{home} was {error_s:+} s off, and was corrected by {found[home]:+.1f} s"
        for home, error_s in CLOCK_ERRORS_S.items()
    )
    return f"Two clocks were set wrong, for the ads' sound to put right: {'; '.join(each)}."
