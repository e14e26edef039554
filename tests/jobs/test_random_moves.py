"""Files that are moved, renamed, swapped, deleted and put back at random, night after night."""

import random
import shutil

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
        # New footage at the last known path of footage that is gone would rightly replace it.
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
