"""The settings of one command: those given, over those that the store remembers."""

import os
import tomllib
from typing import Any

from bs4 import UnicodeDammit

from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings

_KEPT: dict[str, Any] = dict.fromkeys(("extraction", "attention", "ads", "inputs"), True)
_KEPT["job"] = {"ads_only"}  # the rest say where one run works, and within which limits

SettingsLike = Settings | Location | None


def remembered(files: Files) -> Settings:
    return Settings.from_dict(files.read_json(paths.SETTINGS, {}), f"The store {files.name}")


def _without_secrets(settings: Settings) -> Settings:
    folder = settings.inputs.creatives
    return settings.changed(creatives=folder and locations.redacted(folder))


def remember(files: Files, settings: Settings) -> None:
    """Defaults are left out, so that a later release's better ones apply."""
    chosen = _without_secrets(settings).model_dump(
        mode="json", include=_KEPT, exclude_defaults=True
    )
    files.write_json(paths.SETTINGS, chosen)


def differences(old: Settings, new: Settings) -> dict[str, tuple[object, object]]:
    """Return the old and the new value of each kept setting that differs."""
    before, after = (
        _without_secrets(settings).model_dump(mode="json", include=_KEPT) for settings in (old, new)
    )
    return {
        name: (before[section][name], value)
        for section, values in after.items()
        for name, value in values.items()
        if before[section][name] != value
    }


def settings_of(
    settings: SettingsLike, changes: dict[str, object], files: Files | None = None
) -> Settings:
    """`changes` are single settings by name. The rest is as the store in `files` has it."""
    if not isinstance(settings, Settings):
        settings = Settings() if settings is None else read_settings(settings)
    if isinstance(creatives := changes.get("creatives"), os.PathLike):
        changes = changes | {"creatives": os.fspath(creatives)}
    settings = (settings.over(remembered(files)) if files else settings).changed(**changes)
    if settings.job.workers and settings.job.scheduler:
        raise InputError("Give workers or a scheduler, not both: a scheduler has its own workers.")
    if (ads := settings.inputs.creatives) and not locations.is_url(ads):
        settings = settings.changed(creatives=locations.absolute(ads))
    folder = settings.extraction.model_dir  # workers have another working directory
    return settings.changed(model_dir=folder and folder.expanduser().absolute())


def read_settings(location: Location) -> Settings:
    name = locations.redacted(str(location))
    with locations.reading_input(location):
        filesystem, path = locations.resolve(location)
        content = filesystem.cat_file(path)
    try:
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        return Settings.from_dict(tomllib.loads(text.unicode_markup or ""), name)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The settings in {name} cannot be read: {error}") from None
