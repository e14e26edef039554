"""Files that are moved, renamed, swapped, deleted and put back at random, night after night."""

import random
import shutil

import pandas as pd
import pytest

import hpe
from tests import staging

pytestmark = pytest.mark.usefixtures("in_process")

PATHS = [f"{folder}/{name}.mp4" for folder in ("inbox", "done", "done/old") for name in "abc"]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Each video is known by its length in seconds."""
    folder = tmp_path_factory.mktemp("footage")
    empty_room = staging.frames(0.7, lambda t: [])
    return {n / 10: staging.film(folder / f"{n}.mp4", empty_room[:n]) for n in range(2, 8)}


@pytest.mark.parametrize("seed", range(4))
def test_footage_is_stored_once_under_one_id_wherever_it_goes(tmp_path, footage, seed):
    rng, videos, ids, last_at = random.Random(seed), tmp_path / "v", {}, {}
    for _ in range(6):
        tonight = rng.sample(sorted(footage), 3)
        # These are all one shot, so at the path of one that is gone another would complete it.
        kept_clear = {path for length_s, path in last_at.items() if length_s not in tonight}
        placed = dict(zip(tonight, rng.sample(sorted({*PATHS} - kept_clear), 3), strict=True))
        shutil.rmtree(videos, ignore_errors=True)
        for length_s, path in placed.items():
            (videos / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(footage[length_s], videos / path)
        done = hpe.extract(videos, tmp_path / "store")
        assert done.complete and done.extracted == len(placed.keys() - last_at.keys())
        last_at |= placed
        stored = done.store.recordings.set_index("duration_s")
        assert sorted(stored.index) == sorted(last_at)
        assert stored.source.to_dict() == {n: str(videos / path) for n, path in last_at.items()}
        assert ids.items() <= (ids := stored.recording_id.to_dict()).items()


@pytest.mark.parametrize("seed", range(3))
def test_each_ad_stays_with_its_footage_through_any_corrections(tmp_path, footage, seed):
    """Three homes, each with one session name on two Saturdays."""
    rng, store = random.Random(seed), tmp_path / "store"
    rows = pd.DataFrame({"household_id": ["h0", "h1", "h2"] * 2, "ad_id": list("uvwxyz")})
    rows["session_id"], rows["path"] = rows.household_id + "-sat", rows.ad_id + ".mp4"
    rows["start"] = pd.Timestamp("2026-03-14T20:00Z") + pd.to_timedelta(rows.index // 3, "W")
    for path, source in zip(rows.path, footage.values(), strict=True):
        shutil.copy(source, tmp_path / path)

    def given(which, *columns, with_log=False):
        rows.loc[which, ["path", *columns]].to_csv(tmp_path / "m.csv", index=False)
        ads = rows.loc[which, ["session_id", "ad_id"]].assign(start=0, duration="0.2s")
        ads.to_csv(tmp_path / "ads.csv", index=False)
        hpe.extract(tmp_path / "m.csv", store, ads=tmp_path / "ads.csv" if with_log else None)

    for week in [0, 1, 2], [3, 4, 5]:
        given(week, "household_id", "session_id", "start", with_log=True)
    for step in range(5):
        one = rng.randrange(6)
        home = rows.index[rows.household_id == rows.household_id[one]]
        for row in home if rng.random() < 0.5 else ():
            (tmp_path / rows.path[row]).rename(tmp_path / f"{step}{rows.path[row]}")
            rows.loc[row, "path"] = f"{step}{rows.path[row]}"
        column = rng.choice(["household_id", "session_id", "start"])
        rows.loc[home, column] += (
            pd.Timedelta(hours=rng.choice([-1, 24])) if column == "start" else "x"
        )
        given(home, column)
        given([one], with_log=rng.random() < 0.5)
    opened = hpe.aggregate(store).store
    found = opened.airings.merge(opened.recordings, how="left", on=["session_id", "household_id"])
    found = found.sort_values("ad_id")
    assert len(opened.recordings) == 6 and found.household_id.tolist() == rows.household_id.tolist()
    assert found.source_y.tolist() == [str(tmp_path / path) for path in rows.path]
