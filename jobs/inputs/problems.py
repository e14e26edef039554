"""Collect everything that is wrong with the inputs, to report it at once."""

from collections import Counter

from hpe.schemas.errors import InputError

MAX_OF_A_KIND = 20


class Problems:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, message: str, kind: str | None = None) -> None:
        """Messages of one `kind`, such as a file's column, are cut off after the first twenty."""
        self._counts[kind or message] += 1
        if self._counts[kind or message] <= MAX_OF_A_KIND:
            self._lines.append(message)

    def raise_any(self) -> None:
        more = [
            f"{kind}: and {count - MAX_OF_A_KIND:,} more."
            for kind, count in self._counts.items()
            if count > MAX_OF_A_KIND
        ]
        if self._lines:
            raise InputError("\n".join([*self._lines, *more]))
