"""A long video is extracted in pieces, with the results of a whole one."""

import numpy as np
import pytest
from pytest import approx

import hpe
from hpe.jobs.stages import extract_worker, pieces
from hpe.schemas import paths
from tests import cameras, staging
from tests.staging import Person, assert_same, write

SECONDS = 24


def cast(t):
    return [Person(yaw=56 * (10 <= t < 14))]


@pytest.fixture(scope="module")
def evening(tmp_path_factory):
    path = tmp_path_factory.mktemp("evening") / "evening.mp4"
    return staging.film(path, staging.frames(SECONDS, cast))


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "MIN_BYTES", 0)
    monkeypatch.setattr(pieces, "MIN_PIECE_S", 6)


def tracks(store):
    return store.table("faces").track_id.nunique()


@pytest.mark.usefixtures("in_process", "no_report")
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_pieces_give_the_samples_and_the_viewer_of_the_whole(evening, tmp_path, request, suffix):
    video = cameras.copy(evening, tmp_path / f"evening.{suffix}")
    whole = hpe.run(video, tmp_path / "whole").store
    request.getfixturevalue("short_pieces")
    cut = hpe.run(video, tmp_path / "cut").store
    assert (tracks(whole), tracks(cut), cut.sessions.viewers.item()) == (1, 4, 1)
    columns = ["t_s", "duration_s", "measured", "brightness"]
    assert cut.frames[columns].equals(whole.frames[columns])
    assert cut.viewer_seconds.attentive_s.sum() == approx(SECONDS - 4, abs=0.5)
    assert not cut.files.names(paths.PIECES)


@pytest.mark.usefixtures("short_pieces", "no_report")
def test_the_rows_do_not_depend_on_the_workers(evening, tmp_path):
    one, two = (hpe.run(evening, tmp_path / str(n), workers=n).store for n in (1, 2))
    assert tracks(one) == 4
    assert_same(one, two)


@pytest.mark.usefixtures("short_pieces", "in_process", "no_report")
def test_a_stopped_run_resumes_after_its_last_piece(evening, tmp_path, monkeypatch):
    surveyed, survey = [], extract_worker.survey

    def stopping_once(*arguments):
        surveyed.append(arguments[-1].number)
        if len(surveyed) == 3:
            raise KeyboardInterrupt
        return survey(*arguments)

    monkeypatch.setattr(extract_worker, "survey", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        hpe.run(evening, tmp_path / "store")
    assert hpe.run(evening, tmp_path / "store").store.sessions.measured_s.item() == SECONDS
    assert surveyed == [0, 1, 2, 2, 3]


@pytest.mark.usefixtures("short_pieces", "in_process", "no_report")
def test_pieces_without_an_ad_are_skipped(evening, tmp_path):
    ads = write(tmp_path / "ads.csv", "ad_id,start,duration\nx,0,1")
    store = hpe.run(evening, tmp_path / "store", ads=ads, ads_only=True).store
    session = store.sessions.iloc[0]
    assert (session.measured_s, session.skipped_s, session.lost_s) == approx((6, 18, 0), abs=0.3)


@pytest.mark.usefixtures("short_pieces", "in_process", "no_report")
def test_a_camera_that_is_upside_down_is_turned_in_every_piece(tmp_path):
    turned = [np.ascontiguousarray(frame[::-1, ::-1]) for frame in staging.frames(SECONDS, cast)]
    video = staging.film(tmp_path / "v.mp4", turned)
    store = hpe.run(video, tmp_path / "store").store
    assert (store.recordings.rotation_deg.item(), tracks(store)) == (180, 4)
