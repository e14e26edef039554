"""`hpe review`: its page in a real browser, its guards, and the agreement that codes give."""

import contextlib
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from pytest import approx

import hpe
from hpe.jobs import opening
from hpe.jobs.metrics import agreement
from hpe.jobs.review import server
from tests import browsers, staging
from tests.staging import cli, write

HOME = "<b>flat 7/1</b>"


@contextlib.contextmanager
def serving(store):
    """Yield the address. The server is killed, and so gets no chance to save anything."""
    with subprocess.Popen(
        staging.command("review", store), stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run.stdout.readline().split()[1]
        finally:
            run.kill()


def test_an_operator_draws_a_zone_and_codes_and_the_report_states_the_bias(shared, tmp_path):
    video, store = shared / "cases/people/second_screen.mp4", tmp_path / "store"
    manifest = write(tmp_path / "m.csv", f"path,recording_id,household_id\n{video},r,{HOME}")
    hpe.run(manifest, store, ads=write(tmp_path / "a.csv", "ad_id,start,duration\nA,0,30"))
    with browsers.driven() as page:
        with serving(store) as address:
            page.goto(address)
            page.get_by_role("link", name=HOME).click()
            expect(page.locator("#marks .counted")).to_have_count(1)
            box = page.locator("#camera").bounding_box()
            page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 2)
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] + 9, box["y"] + 0.7 * box["height"])
            page.mouse.up()
            expect(page.locator("#pending")).to_be_visible()
            on_screen = hpe.aggregate(store).store.tracks.dropna(subset="reason")
            assert "ignored" in set(on_screen.reason) and "screen" not in set(on_screen.reason)
            page.get_by_role("link", name="Coding").click()
            page.get_by_label("Your name").fill("First")
            page.keyboard.press("Enter")
            count = 0
            for key in "wu" + "mn" + "n" * 17 + "cww":
                expect(page.locator("#coded")).to_have_text(f"{count} coded")
                expect(page.locator("#desk")).to_be_visible()
                page.keyboard.press(key)
                count += {"u": -1, "m": 0}.get(key, 1)
            expect(page.locator("#coded")).to_have_text("21 coded")
        with serving(store) as address:
            page.goto(f"{address}#agreement")
            expect(page.locator("#bias")).to_contain_text("The next report states this")
            page.get_by_role("link", name="Panel").click()
            page.get_by_role("link", name=HOME).click()
            expect(page.locator("#marks .zone")).to_have_count(1)
    found = hpe.analyse(store).validation.iloc[0]
    assert (found.clips, found.coded_rate, found.missed) == approx((20, 0.1, 1 / 21), abs=1e-6)
    assert found.bias_low < found.bias == approx(found.found_rate - 0.1)
    hpe.report(store)
    assert "They found 10% watching" in (store / "report.html").read_text(encoding="utf-8")
    assert cli("validate", store).stdout.startswith(f"The rate's error is {100 * found.bias:+.1f}")


@pytest.fixture
def client(tmp_path, videos, in_process, no_report):
    hpe.run(videos, tmp_path / "store")
    made = server.application(hpe.Store(tmp_path / "store"), "secret").test_client()
    made.environ_base["HTTP_X_TOKEN"] = "secret"
    return made


def clips_of(client, coder):
    return client.post("/api/clips", json={"coder": coder, "passed": []}).json["clips"]


def test_it_needs_its_token_and_its_own_host_and_serves_only_the_stores_recordings(
    client, clip, tmp_path
):
    assert client.get("/api/picture?recording=a").mimetype == "image/jpeg"
    for path in "/", "/api/panel", "/api/picture?recording=a":
        assert client.get(path, environ_overrides={"HTTP_X_TOKEN": "é"}).status_code == 403
    assert client.get("/api/panel", headers={"Host": "panel.example"}).status_code == 400
    assert "no measured recording" in client.get(f"/api/picture?recording={clip}").json["error"]
    assert client.post("/api/zones", json={"home": "a", "zones": "0 0 2 2"}).status_code == 409
    listening, address = server.server(tmp_path / "store")
    with listening:
        assert listening.server_address[0] == "127.0.0.1" and "?token=" in address


def test_coders_get_the_same_clips_during_a_night_and_forget_removes_them(client, tmp_path, videos):
    store = hpe.Store(tmp_path / "store")
    with opening.locked(store.files):
        clips = clips_of(client, "one")
        assert clips_of(client, "two")[: len(clips)] == clips
        for key in clips:
            said = {"clip": key, "coder": "one", "answer": "watching", "missed": False}
            assert client.post("/api/code", json=said).status_code == 200
        played = client.get(f"/api/clip?clip={clips[0]}")
        assert client.post("/api/zones", json={"home": "a", "zones": "0 0 1 1"}).status_code == 200
    assert Image.open(io.BytesIO(played.data)).n_frames > 10 and played.cache_control.no_store
    assert not set(clips) & set(clips_of(client, " ONE "))
    shutil.rmtree(videos)
    assert "is not there" in client.get(f"/api/clip?clip={clips[0]}").json["error"]
    kept = tmp_path / "store/_state/reviewed"
    assert {path.suffix for path in kept.glob("*/*")} == {".json"}
    for home in "abc":
        hpe.forget(tmp_path / "store", home)
    assert not list(kept.glob("*/*"))


def codes(watching, attentive, coder="one", homes=20):
    rows = {"answer": np.where(watching, "watching", "not watching"), "attentive": 1.0 * attentive}
    clips = np.arange(len(watching))
    return pd.DataFrame(rows).assign(
        clip=clips, household_id=clips % homes, coder=coder, present=1.0, missed=False
    )


def test_agreement_by_hand():
    watching = np.array([1, 1, 1, 1, 0, 0, 0, 0], bool)
    attentive = np.array([1, 1, 1, 0, 1, 1, 0, 0])
    found = agreement.of_codes(codes(watching, attentive))
    assert [found[name] for name in ("bias", "sensitivity", "specificity", "kappa")] == [
        0.125,
        0.75,
        0.5,
        0.25,
    ]
    both = pd.concat([codes(watching, attentive), codes(attentive, attentive, "two")])
    assert agreement.of_codes(both)["kappa_between_coders"] == 0.25
    posters = codes(watching, watching).replace("not watching", "not a person")
    assert agreement.of_codes(posters)["bias"] == -0.5 and agreement.for_a_report(posters).empty


def test_the_interval_of_the_bias_covers_it_when_errors_run_in_homes():
    covered = []
    for rng in map(np.random.default_rng, range(120)):
        watching = rng.random(200) < 0.5
        is_fooled = rng.random(200) < np.tile(rng.beta(1, 3, 20), 10)
        found = agreement.of_codes(codes(watching, watching | is_fooled))
        covered.append(found["bias_low"] < 0.5 * 0.25 < found["bias_high"])
    assert 0.9 <= np.mean(covered) < 1


def test_validate_takes_spans_without_places_and_leads_with_the_rates_error(client, tmp_path):
    spans = "Recording,Person,Start,End,State\na,mum,0:00,0:01,watching\na,mum,1,4,not watching"
    found = hpe.validate(tmp_path / "store", write(tmp_path / "spans.csv", spans))
    assert found.seconds.found.tolist() == ["attentive", "attentive", "away", "attentive"]
    assert next(iter(found.overall.items())) == ("rate_error", approx(0.5, abs=0.06))
