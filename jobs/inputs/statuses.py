"""Which rows of an ad log are no airing: programmes, and ads that did not air."""

import re

from hpe.jobs.inputs.headings import plain
from hpe.jobs.inputs.sheet import Sheet
from hpe.schemas.rows import NOT_AIRED

Codes = dict[str, str | None]
"""For each plain word, why its row is skipped."""

_YES, _NO = ["yes", "y", "true", "1"], ["no", "n", "false", "0"]
_AIRED = "aired air ok played ran run broadcast transmitted complete completed makegood"
_MISSED = "notaired unaired didnotair missed cancelled canceled preempted preempt bumped notplayed"
"""These say that an ad did not air, under whatever heading they stand."""
_ALSO_MISSED = "dna dropped skipped pulled failed nottransmitted notbroadcast"
_AD = "ad ads advert advertisement commercial com comm cm spot paid"
_NOT_AD = (
    "programme program prog pgm prg show content episode segment film movie news live promo "
    "trailer ident id bumper filler psa break"
)
_MISSED_WORDS = f"{_MISSED} {_ALSO_MISSED}".split()
_BY_STATUS: Codes = dict.fromkeys(["", *_YES, *_AIRED.split()])
_BY_STATUS |= dict.fromkeys([*_NO, *_MISSED_WORDS], NOT_AIRED)
_BY_FLAG: Codes = dict.fromkeys(["", *_NO, "aired"])
_BY_FLAG |= dict.fromkeys([*_YES, "x", *_MISSED_WORDS], NOT_AIRED)
_BY_TYPE: Codes = dict.fromkeys(["", *_AD.split()]) | dict.fromkeys(_NOT_AD.split(), "programme")
_STATUS_HEADING = re.compile(
    "(tx|transmission|broadcast|airing|playout|play|asrun|run|spot|air)(status|state|result)"
    "|(is|was)?(aired|played|ran|transmitted)(yn|flag)?"
)
_FLAG_HEADING = re.compile(f"(is|was)?({'|'.join(_MISSED_WORDS)}|preemption)(yn|flag)?")


def _decoded(rows: Sheet, column: str, codes: Codes, examples: str) -> list[str | None]:
    cells = rows[column]
    words = {text: plain(text) for text in set(cells)}

    def decode(row: int) -> str | None:
        if words[cells[row]] not in codes:
            raise ValueError(f"is not known. Write {examples}.")
        return codes[words[cells[row]]]

    return rows.parsed(column, decode)


def read(rows: Sheet) -> tuple[list[str | None], list[bool]]:
    """Return why each row is skipped, and whether it has a status at all."""
    reasons, statuses = [], ["status"]
    # A "type" in which no value is known is about something else, such as the ad's format.
    if {plain(text) for text in set(rows["type"])} & _BY_TYPE.keys() - {""}:
        reasons.append(_decoded(rows, "type", _BY_TYPE, "ad or programme"))
    statuses += [heading for heading in rows.others if _STATUS_HEADING.fullmatch(plain(heading))]
    for name in statuses:
        reasons.append(_decoded(rows.with_column(name), name, _BY_STATUS, "aired or not aired"))
    each = (rows.with_column(name)[name] for name in statuses)
    is_stated = [any(cells) for cells in zip(*each, strict=True)]
    for heading, cells in rows.others.items():
        if _FLAG_HEADING.fullmatch(plain(heading)):
            reasons.append(_decoded(rows.with_column(heading), heading, _BY_FLAG, "yes or no"))
        elif missed := {text for text in set(cells) if plain(text) in _MISSED.split()}:
            pairs = zip(cells, is_stated, strict=True)
            reasons.append([NOT_AIRED if t in missed and not said else None for t, said in pairs])
    return [next(filter(None, own), None) for own in zip(*reasons, strict=True)], is_stated
