import pytest

from hpe.jobs.locations import redacted, safe_message
from hpe.jobs.store.configuration import read_settings
from hpe.schemas import paths
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings

TOML = '[attention]\r\nyaw_tolerance_deg = 25\r\n[inputs.ad_columns]\r\nduration = "Durée"\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "hpe.toml").write_bytes(TOML.encode(encoding))
    settings = read_settings(tmp_path / "hpe.toml")
    assert settings == Settings().changed(yaw_tolerance_deg=25, ad_columns={"duration": "Durée"})


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"attention": {"yaw_tolerance": 3}}, "attention.yaw_tolerance is no setting"),
        ({"rule": "base-frame"}, r"belongs under \[attention\]"),
        ({"extraction": {"samples_per_s": 500}}, "less than or equal to 30"),
        ({"ads": {"break_gap_s": float("nan")}}, "finite"),
    ],
)
def test_a_mistake_is_named(sections, message):
    with pytest.raises(InputError, match=message):
        Settings.from_dict(sections)


def test_ids_that_look_alike_get_files_of_their_own():
    keys = {paths.file_key(name).lower() for name in ("a/b", "a b", "A/b", "../a/b", "é", "è")}
    assert len(keys) == 6 and not any("/" in key or key.startswith((".", "_")) for key in keys)


def test_secrets_are_taken_out_of_messages(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    assert redacted("https://me:word@127.0.0.1/a.mp4?Signature=1") == "https://127.0.0.1/a.mp4"
    assert safe_message("the key dummy-secret is wrong") == "the key *** is wrong"
