"""The settings of one command: those given, over those that the store remembers."""

import os
import tomllib

from bs4 import UnicodeDammit

from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.jobs.store import remembered
from hpe.jobs.store.files import Files
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings

SettingsLike = Settings | Location | None


def settings_of(
    settings: SettingsLike, changes: dict[str, object], files: Files | None = None
) -> Settings:
    """`changes` are single settings by name. The rest is as the store in `files` has it."""
    if not isinstance(settings, Settings):
        settings = Settings() if settings is None else read_settings(settings)
    if isinstance(creatives := changes.get("creatives"), os.PathLike):
        changes = changes | {"creatives": os.fspath(creatives)}
    settings = (settings.over(remembered.load(files)) if files else settings).changed(**changes)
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
