"""Cut a staged panel into one recording for each ad, as a copy test would film it."""

from pathlib import Path

import av
import pandas as pd

from hpe.jobs.demo import scene


def one_ad_a_recording(panel: Path, out: Path) -> None:
    """Write the manifest, the ad log and the truth of the cut panel, with its videos."""
    out.mkdir(parents=True, exist_ok=True)
    recordings, ads, truth = (
        pd.read_csv(panel / f"{name}.csv", dtype={"ad_id": str})
        for name in ("recordings", "ads", "truth")
    )
    cut = ads.merge(recordings).assign(name=ads.recording_id + "-" + ads.index.astype(str))
    seconds = []
    for ad in cut.to_dict("records"):
        start_s, end_s = ad["start"], ad["start"] + ad["duration"]
        with av.open(str(panel / ad["path"])) as video:
            frames = (f for f in video.decode(video=0) if start_s <= f.time + 0.001 < end_s)
            fps = round(video.streams.video[0].average_rate or 1)
            pictures = (frame.to_ndarray(format="bgr24") for frame in frames)
            scene.film(out / f"{ad['name']}.mp4", pictures, fps)
        own = truth[truth.recording_id == ad["recording_id"]]
        own = own[own.second.between(start_s, end_s - 1)]
        seconds.append(own.assign(recording_id=ad["name"], second=own.second - start_s))
    cut = cut.assign(path=cut.name + ".mp4", recording_id=cut.name, start=0)
    cut[recordings.columns].to_csv(out / "recordings.csv", index=False)
    cut[ads.columns].to_csv(out / "ads.csv", index=False)
    pd.concat(seconds).to_csv(out / "truth.csv", index=False)
