"""What a store knows of the creatives: their labels, and which were searched for together."""

from functools import cached_property

from pydantic import BaseModel

from hpe.jobs.store.files import Files
from hpe.schemas import paths

Labels = dict[str, str]
"""An ad's `name`, `brand`, `campaign` and `brand_seconds`, as far as they are known."""


class Printed(BaseModel):
    made_from: str = ""
    """A digest of the file's place, size and time, and of the parameters of printing."""
    key: str
    """A digest of the print, which names its file."""
    duration_s: float
    trimmed_s: tuple[float, float] = (0, 0)
    """How much of its file comes before the ad, and after it."""


class Register(BaseModel):
    library: str = ""
    """Names `printed` and the parameters of listening."""
    printed: dict[str, Printed] = {}
    """The creatives that were given last, by ad id."""
    duplicates: list[tuple[str, str]] | None = None
    """None until they have been looked for."""
    labels: dict[str, Labels] = {}
    """Of every creative that was ever given, since its airings stay."""


class Creatives:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._searched: dict[str, frozenset[str]] = {}

    @cached_property
    def register(self) -> Register:
        return Register.model_validate(self._files.read_json(paths.CREATIVES, {}))

    def searched(self, library: str) -> frozenset[str]:
        """Return the ads that a `Hearing` with this library was searched for."""
        if library not in self._searched:
            ad_ids = self._files.read_json(paths.of_library(library), [])
            self._searched[library] = frozenset(ad_ids)
        return self._searched[library]

    def save(self, register: Register) -> None:
        """Call once the prints are written. Those of other creatives are removed."""
        if not self._files.exists(paths.of_library(register.library)):
            self._files.write_json(paths.of_library(register.library), sorted(register.printed))
        if register != self.register:
            self._files.write_json(paths.CREATIVES, register.model_dump())
        self.register = register
        needed = {paths.of_print(printed.key) for printed in register.printed.values()}
        for path in sorted(self._files.sizes(paths.PRINTS).keys() - needed):
            self._files.remove(path)
