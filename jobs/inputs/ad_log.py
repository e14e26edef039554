"""Read an ad log into rows of `rows.AD_LOG`: which rows aired, and each one's labels and price."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe.jobs import locations
from hpe.jobs.inputs import headings, numbers, sheet
from hpe.jobs.inputs.ad_times import Times
from hpe.jobs.inputs.headings import plain
from hpe.jobs.inputs.sheet import ERRORS, Problems, Sheet
from hpe.jobs.locations import Location
from hpe.schemas import tables
from hpe.schemas.arrow import Columns
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE, NOT_AIRED
from hpe.schemas.settings import Inputs

Codes = dict[str, str | None]
"""For each plain word, why its row is skipped."""

_YES, _NO = ["yes", "y", "true", "1"], ["no", "n", "false", "0"]
_AIRED = (
    "aired air ok played ran run broadcast transmitted complete completed makegood "
    "airedwithoutdiscrepancy airedwithdurationdiscrepancy joinedinprogress discrepancy"
)
_MISSED = "notaired unaired didnotair missed cancelled canceled preempted preempt bumped notplayed"
"""These say that an ad did not air, under whatever heading they stand."""
_ALSO_MISSED = (
    "dna dropped skipped pulled failed nottransmitted notbroadcast descheduled missing "
    "technicaldifficulty substituted"
)
_AD = "ad ads advert advertisement commercial com comm cm spot paid"
_EITHER = "primary"
"""A playout system's words for whatever fills the screen. Its length tells an ad."""
_NOT_AD = (
    "programme program prog pgm prg show content episode segment film movie news live promo "
    "trailer ident id bumper filler psa break "
    "nonprimary auxiliary comment macro programheader breakheader"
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

_TEXTS = ("household_id", "name", "brand", "campaign", "channel", "programme", "daypart")
_RESERVED = {*tables.AIRINGS.names, "date"}
_NUMBERED = re.compile(r"#?0*([1-9]\d?)(?:\.0|st|nd|rd|th)?(?: ?(?:/|of) ?0*([1-9]\d?))?")
_SLOT_WORDS = {
    "first": "first f fib firstinbreak",
    "middle": "middle mid m",
    "last": "last l lib lastinbreak 99",
    "alone": "alone only solus",
}
_SLOTS = {word: slot for slot, words in _SLOT_WORDS.items() for word in words.split()}
_SYMBOLS = {"£": "GBP", "€": "EUR", "₹": "INR"}
_CURRENCY = re.compile(r"[A-Z]{1,2}\$|[$€£¥₹]|(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])")

Position = tuple[int | None, int | None, str | None]
"""Its number, the size of its break, and its slot, each if it is stated."""

MAX_SPOT_S, MAX_LONG_AD_S = 120, 300
ADJOINING_S = 10.0
_BUYERS = ("advertiser", "advertisername", "client", "clientname")


def _decoded(rows: Sheet, column: str, codes: Codes, examples: str) -> list[str | None]:
    cells = rows[column]
    words = {text: plain(text) for text in set(cells)}

    def decode(row: int) -> str | None:
        if words[cells[row]] not in codes:
            raise ValueError(f"is not known. Write {examples}.")
        return codes[words[cells[row]]]

    return rows.parsed(column, decode)


def _statuses(rows: Sheet) -> tuple[list[str | None], list[bool]]:
    """Return why each row is skipped, and whether it has a status at all."""
    reasons, statuses = [], ["status"]
    # A "type" in which no value is known is about something else, such as the ad's format.
    if {plain(text) for text in set(rows["type"])} & _BY_TYPE.keys() - {""}:
        codes = _BY_TYPE | dict.fromkeys(_EITHER.split())
        reasons.append(_decoded(rows, "type", codes, "ad or programme"))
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
    return [next(filter(None, of_row), None) for of_row in zip(*reasons, strict=True)], is_stated


def _spot_labels(rows: Sheet, ads: list[int]) -> Columns:
    """Return these columns of `rows.AD_LOG`. `ads` is the rows that aired."""
    others = dict(rows.others)
    positions = _positions(rows, ads)
    if positions is None:  # the heading means something else here, such as the kind of break
        others[rows.headings["position"]] = rows["position"]
    number, size, slot = zip(*positions or [(None, None, None)] * len(rows), strict=True)
    cost = _amounts(rows, "cost", ads)
    return {
        **{column: _texts(rows[column]) for column in _TEXTS},
        "position": np.array(number, float),
        "break_size": np.array(size, float),
        "slot": pd.array(slot, "str"),
        "cost": cost,
        "currency": pd.Series(_currency(rows, cost), range(len(rows)), "str").mask(np.isnan(cost)),
        "impressions": _amounts(rows, "impressions", ads),
        "others": _as_json(others, len(rows)),
    }


def _texts(cells: Sequence[str]) -> pd.Series:
    return pd.Series([None if not text or text in ERRORS else text for text in cells], dtype="str")


def _amounts(rows: Sheet, column: str, ads: list[int]) -> np.ndarray:
    cells = rows[column]
    mark = numbers.mark_of_totals(rows, column, ("cost", "impressions", "start", "duration", "end"))
    wanted = ads if column in rows.columns else []
    return np.array(
        rows.parsed(column, lambda row: numbers.amount(cells[row], mark), wanted), float
    )


def _currency(rows: Sheet, cost: np.ndarray) -> str | None:
    """Return the log's one currency, from its costs, its currency column or the costs' heading."""
    first_rows: dict[str, int] = {}
    costs, codes = rows["cost"], rows["currency"]
    for row in np.flatnonzero(~np.isnan(cost)).tolist():
        code = "" if numbers.is_nothing(codes[row]) else codes[row].upper()
        for name in [code] if code else []:
            first_rows.setdefault(_SYMBOLS.get(name, name), row)
        for name in _CURRENCY.findall(costs[row]):
            if not (code and name in "$¥"):  # several currencies share these signs
                first_rows.setdefault(_SYMBOLS.get(name, name), row)
    if len(first_rows) > 1:
        (first, _), (second, row), *_ = first_rows.items()
        rows.complain(row, "cost", f"is in {second}, and others are in {first}. Convert them.")
    in_heading = re.findall(
        f"[$€£¥₹]|{headings.CURRENCIES.upper()}", rows.headings.get("cost", "").upper()
    )
    return next((_SYMBOLS.get(name, name) for name in (*first_rows, *in_heading)), None)


def _position(text: str) -> Position | None:
    if numbers.is_nothing(text) or text == "0":
        return None, None, None
    if slot := _SLOTS.get(headings.plain(text)):
        return (1 if slot in ("first", "alone") else None), (1 if slot == "alone" else None), slot
    found = _NUMBERED.fullmatch(text.casefold())
    return (int(found[1]), int(found[2]) if found[2] else None, None) if found else None


def _positions(rows: Sheet, ads: list[int]) -> list[Position] | None:
    """Return None if the column holds anything but positions."""
    cells, sizes = rows["position"], rows["break_size"]
    known = {text: _position(text) for text in set(cells)}
    if not all(known[cells[row]] for row in ads):
        return None
    found = (known[text] or (None, None, None) for text in cells)
    return [
        (number, size or (int(text) if text.isdecimal() and len(text) < 4 else None), slot)
        for (number, size, slot), text in zip(found, sizes, strict=True)
    ]


def _as_json(others: dict[str, list[str]], count: int) -> pd.Series:
    """Names are in lower case, since logs differ in that, and SQL does not tell the two apart."""
    named: dict[str, list[str]] = {}
    for heading, cells in others.items():
        name = re.sub(r"[\W_]+", "_", heading.casefold()).strip("_") or "column"
        while name in _RESERVED or name in named:
            name = f"log_{name}"
        named[name] = cells
    names = sorted(named)
    each = list(zip(*(named[name] for name in names), strict=True)) or [()] * count
    filled = {text: {n: t for n, t in zip(names, text, strict=True) if t} for text in set(each)}
    texts = {heading: json.dumps(values) if values else "" for heading, values in filled.items()}
    return _texts([texts[cell] for cell in each])


def lists_all_ads(rows: Sheet, table: pd.DataFrame) -> bool:
    """`table` has a row for each of `rows`. Without evidence either way, the log is complete."""
    timed = table[table.skipped.ne("not aired")].sort_values(["audience", "start_s"])
    timed = timed.drop_duplicates(["audience", "start_s", "ad_id"])
    is_ad = timed.skipped.isna()
    by_audience = timed.assign(end_s=timed.start_s + timed.duration_s).groupby("audience")
    follows = (timed.start_s - by_audience.end_s.shift()).abs() <= ADJOINING_S
    adjoins = (follows | follows.shift(-1, fill_value=False))[is_ad]
    ads = timed[is_ad]
    first_to_last = follows & is_ad & is_ad.shift(fill_value=False)
    counted = ads.groupby((~first_to_last).cumsum()[is_ad]).start_s.transform("size")
    if (ads[["position", "break_size"]].max(axis=1) > counted).any():
        return False
    if (~is_ad).any() and 2 * adjoins.sum() > len(ads):  # its programme rows fill the gaps
        return True
    buyers = [cells for name, cells in rows.others.items() if headings.plain(name) in _BUYERS]
    for cells in (rows["brand"], *buyers):
        if len({cells[row].casefold() for row in ads.index} - {""}) == 1:
            return False
    # A channel's breaks hold several ads, so a log of lone ones has left the others out.
    is_of_channels = (ads.wall_clock & ads.audience_kind.eq("channel")).any()
    return not (is_of_channels and len(ads) > 1 and 2 * adjoins.sum() < len(ads))


@dataclass(frozen=True)
class AdLog:
    name: str
    rows: pd.DataFrame
    counts: dict[str, int]
    """Airings, and the rows that were passed over or cut short, by why."""
    unused: dict[str, set[str]]
    """Some values of each column that we have no name for."""


def read(location: Location, settings: Inputs, problems: Problems) -> AdLog | None:
    """Return None if there were problems."""
    before = len(problems)
    rows = sheet.read(location, headings.AD_LOG, settings.ad_columns, problems)
    if not rows.columns.keys() & {"duration", "end"}:
        raise InputError(
            f"{rows.name}: an ad log needs the column duration or end. Rename one, or map it "
            "under [inputs.ad_columns] in the settings."
        )
    skipped, has_status = _statuses(rows)
    ads = [row for row, reason in enumerate(skipped) if not reason]
    rows.check_ids(("ad_id", *AUDIENCES), ads)
    kinds, audiences = _audiences(rows, ads)
    times = Times(rows, settings, ads, [name.casefold() for name in audiences])
    starts, lengths = rows.parsed("start", times.start_s, ads), times.lengths_s(ads)
    for row, reason in enumerate(skipped):
        if reason:  # such a row may well have no time
            starts[row], lengths[row] = times.leniently(row)
    programmes = _far_too_long({row: lengths[row] or 0 for row in ads})
    skipped = ["programme" if row in programmes else why for row, why in enumerate(skipped)]
    ads = [row for row in ads if row not in programmes]
    for row in ads:
        if not rows["ad_id"][row]:
            rows.complain(row, "ad_id", "is empty. If this is no ad, mark it in a type column.")
    table = pd.DataFrame(
        {
            "log_path": locations.identity(location),
            "said_aired": has_status,
            "wall_clock": times.wall_clock,
            "audience_kind": kinds,
            "audience": audiences,
            "ad_id": rows["ad_id"],
            "start_s": np.array(starts, float).round(3),
            "duration_s": np.array(lengths, float).round(3),
            "local_date": times.local_dates,
            "skipped": pd.array(skipped, "str"),
            "utc_offset_s": times.utc_offsets_s,
            **_spot_labels(rows, ads),
        }
    )
    if len(problems) > before:
        return None
    return _counted(rows, table.assign(lists_all_ads=lists_all_ads(rows, table)))


def _far_too_long(lengths_s: dict[int, float]) -> set[int]:
    """Among ordinary spots, a row of many minutes is a programme that nothing marks as one."""
    spots_s = [length_s for length_s in lengths_s.values() if length_s <= MAX_SPOT_S]
    is_of_spots = 3 * len(spots_s) >= len(lengths_s)
    return {row for row, length_s in lengths_s.items() if is_of_spots and length_s > MAX_LONG_AD_S}


def _audiences(rows: Sheet, ads: list[int]) -> tuple[list[str], list[str]]:
    kinds, audiences = [EVERYONE] * len(rows), [""] * len(rows)
    filled = [column for column in AUDIENCES if any(rows[column])]
    for column in reversed(filled):
        for row, text in enumerate(rows[column]):
            if text:
                kinds[row], audiences[row] = column, text
    for row in ads if filled else []:
        if not audiences[row]:
            rows.complain(row, filled[0], "is empty, so nothing says who was shown this ad.")
    return kinds, audiences


def _counted(rows: Sheet, table: pd.DataFrame) -> AdLog:
    key = ["audience_kind", "audience", "start_s", "ad_id"]
    table = table.sort_values(
        [*key, "duration_s", "name", "brand", "campaign", "cost"], ignore_index=True
    )
    aired = table[table.skipped.isna()]
    table.loc[aired.index[aired.duplicated(key)], "skipped"] = "duplicate"
    aired = table[table.skipped.isna()]
    following = aired.groupby(key[:2]).start_s.shift(-1)
    counts = {"airings": len(aired), **table.skipped.value_counts().to_dict()}
    counts["overlapping"] = int((aired.start_s + aired.duration_s > following + 0.001).sum())
    unused = {heading: set(cells[:1000]) - {""} for heading, cells in rows.others.items()}
    return AdLog(rows.name, table, {str(why): n for why, n in counts.items() if n}, unused)
