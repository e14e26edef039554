"""Zones of a camera's picture in which nobody is a viewer."""

import re

Zone = tuple[float, ...]
"""Left, top, right and bottom, as shares of the upright picture."""
MAX_ZONES = 50


def parse(text: str) -> list[Zone]:
    """Raises `ValueError`. Decimal commas, percentages and commas between the numbers will do."""
    found = []
    for part in filter(str.strip, text.split(";")):
        words = re.sub(r",\s", " ", part).split()
        words = [w.replace(",", ".") for w in words] if len(words) == 4 else part.split(",")
        try:
            zone = tuple(
                float(w.strip().removesuffix("%")) / (100 if "%" in w else 1) for w in words
            )
            left, top, right, bottom = zone
        except ValueError:
            raise ValueError("is not `left top right bottom`, with `;` between zones.") from None
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise ValueError("is no zone: give left top right bottom, as shares from 0 to 1.")
        found.append(zone)
    if len(found) > MAX_ZONES:
        raise ValueError(f"has more than {MAX_ZONES} zones.")
    return found


def as_text(zones: list[Zone]) -> str:
    return "; ".join(" ".join(f"{share:.4g}" for share in zone) for zone in zones)
