"""The settings that a store keeps from one run to the next."""

from typing import Any

from hpe.jobs import locations
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.settings import Settings

_KEPT: dict[str, Any] = dict.fromkeys(("extraction", "attention", "ads", "inputs"), True)
_KEPT["job"] = {"ads_only"}  # the rest say where one run works, and within which limits


def load(files: Files) -> Settings:
    return Settings.from_dict(files.read_json(paths.SETTINGS, {}), f"The store {files.name}")


def _without_secrets(settings: Settings) -> Settings:
    folder = settings.inputs.creatives
    return settings.changed(creatives=folder and locations.redacted(folder))


def save(files: Files, settings: Settings) -> None:
    """Defaults are left out, so that a later release's better ones apply."""
    chosen = _without_secrets(settings).model_dump(
        mode="json", include=_KEPT, exclude_defaults=True
    )
    files.write_json(paths.SETTINGS, chosen)


def differences(old: Settings, new: Settings) -> dict[str, tuple[object, object]]:
    """Return the old and the new value of each kept setting that differs."""
    before, after = (
        _without_secrets(own).model_dump(mode="json", include=_KEPT) for own in (old, new)
    )
    return {
        name: (before[section][name], value)
        for section, values in after.items()
        for name, value in values.items()
        if before[section][name] != value
    }
