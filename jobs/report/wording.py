"""The report's findings in plain words. Each has passed a test."""

from dataclasses import dataclass, field

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.report import text
from hpe.jobs.report.figures import Analysis
from hpe.jobs.report.text import Row, counted, interval, listed, percent

MAX_OF_A_KIND = 3
"""Further findings of one kind are left to each ad's own entry."""
_WHY_NO_INTERVAL = {
    uncertainty.TOO_FEW: "Fewer than five homes, allowing for their weights, had a viewer when any "
    "one ad began. So few cannot show how much homes differ, so there are no intervals.",
    uncertainty.UNSTATED: "The manifest does not say which household each recording is from. "
    "Viewers of one home are alike, so without that there are no intervals.",
}
_OLD_STORE = (
    "An earlier release aggregated these results, so changes of channel do not count against an "
    "ad, and a clock error was not tested. `hpe aggregate` brings them up to date."
)


@dataclass(frozen=True)
class Headline:
    title: str
    detail: str
    verdict: str = "none"
    """`clear`, `open` or `none`."""
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    kind: str
    subject: str
    """An ad's id, a cut's name or nothing."""
    text: str


def subject(analysis: Analysis) -> str:
    """Say what was selected, as in "Acme · channel: ITV1"."""
    return " · ".join(
        ("" if column == "brand" else f"{text.name(column)}: ")
        + " or ".join(map(text.name, values))
        for column, values in analysis.about.conditions.items()
    )


def scope(analysis: Analysis) -> str:
    about, dates = analysis.about, analysis.dates
    period = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
    hours = f"{about.hours:,.1f} hours" if about.hours >= 1 else f"{60 * about.hours:.1f} minutes"
    return " · ".join(filter(None, [period, counted(about.homes, "home"), f"{hours} of footage"]))


def _nothing_to_rank(analysis: Analysis) -> Headline | None:
    ads = analysis.ads
    if ads.empty:
        detail = "No ad is logged for these recordings. Give an ad log with --ads."
        return Headline("No ads to report on", detail)
    if not ads.airings.any():
        return Headline(
            "No airing could be measured",
            "The ads aired while no camera ran, or while the room could not be seen."
            if analysis.failed_sessions.empty
            else "Some sessions could not be aggregated. `hpe status` gives the causes.",
        )
    if ads.attention_rate.isna().all():
        detail = "The rooms could be seen, and no viewer was found in them while an ad was on."
        return Headline("Nobody was present during the ads", detail)
    if ads.starter_attention.isna().all():
        return Headline("No winner can be named", "No viewer was seen at the start of any ad.")
    if analysis.standings.empty:
        is_unstated = (ads.no_interval == uncertainty.UNSTATED).any()
        why = _WHY_NO_INTERVAL[uncertainty.UNSTATED if is_unstated else uncertainty.TOO_FEW]
        return Headline("No winner can be named", why)
    return None


def _watched(ad: Row, title: str) -> str:
    return (
        f"Those who were there when {title} began watched {percent(ad['starter_attention'])} of it "
        f"(95% interval {interval(ad)}, from {counted(ad['starter_households'], 'home')})."
    )


def _margin(pair: Row, title: dict[str, str]) -> str:
    return (
        f"That is {100 * pair['difference']:.0f} points more than of {title[pair['b']]} "
        f"(interval {interval(pair, 'difference')})."
    )


def _qualified(title: str, detail: str, pairs: pd.DataFrame, leader: str) -> Headline:
    """State a clear result, unless a small clock error would turn it round."""
    caveats = []
    if pairs.reversed_by_clock.any():
        title = f"No safe winner: {leader} leads only if the clocks are right"
        caveats.append("If the clocks are 2 s off, the order changes.")
    elif pairs.needs_right_clock.any():
        caveats.append(
            "If the clocks are 2 s off, the order is the same, but the lead could be chance."
        )
    if pairs.owed_to_dayparts.any():
        caveats.append(
            "The ads ran in different dayparts. Allowing for that, the lead is no longer clear."
        )
    return Headline(title, detail, "open" if caveats else "clear", caveats)


def _of_named_pair(analysis: Analysis, ad_ids: tuple[str, str]) -> Headline:
    title, pairs = text.titles(analysis.ads), analysis.comparisons[analysis.comparisons.named]
    both = " and ".join(title[ad_id] for ad_id in ad_ids)
    if pairs.empty:
        detail = "A comparison needs five effective homes for each ad, with a viewer at its start."
        return Headline(f"{both} cannot be compared", detail)
    (pair,) = text.rows(pairs)
    ads = {ad["ad_id"]: ad for ad in text.rows(analysis.ads[analysis.ads.ad_id.isin(ad_ids)])}
    higher, lower = pair["a"], pair["b"]
    if pair["clear"]:
        detail = f"{_watched(ads[higher], title[higher])} {_margin(pair, title)}"
        claim = f"{title[higher]} is watched more than {title[lower]}"
        return _qualified(claim, detail, pairs, title[higher])
    detail = (
        f"Viewers watched {percent(ads[higher]['starter_attention'])} of {title[higher]} and "
        f"{percent(ads[lower]['starter_attention'])} of {title[lower]}. The true difference may be "
        f"anything from {interval(pair, 'difference')} points."
    )
    return Headline(f"No clear difference between {both}", detail, "open")


def winner(analysis: Analysis) -> str | None:
    table = analysis.standings
    is_ahead_of_all = len(table) > 1 and table.ahead_of_count.iloc[0] == len(table) - 1
    return table.ad_id.iloc[0] if is_ahead_of_all else None


def _of_ranking(analysis: Analysis) -> Headline:
    title, pairs, count = text.titles(analysis.ads), analysis.comparisons, len(analysis.standings)
    (top,) = text.rows(analysis.ads[:1])
    name, unranked = title[top["ad_id"]], analysis.ads.attention_rate.count() - count
    rest = f" Too few homes saw {counted(unranked, 'other ad')} for a rank." if unranked else ""
    if count == 1:
        return Headline(f"{name} is the only ad that can be ranked", _watched(top, name) + rest)
    leads = pairs[pairs.a == top["ad_id"]]
    if winner(analysis):
        detail = f"{_watched(top, name)} {_margin(text.rows(leads[:1])[0], title)}"
        detail += " It is clearly ahead of every other ranked ad." if count > 2 else ""
        return _qualified(f"{name} won the most attention", detail + rest, leads, name)
    close = [name, *(title[ad_id] for ad_id in leads.b[~leads.clear])]
    detail = f"{listed(close)} cannot be told apart at the top. {_watched(top, name)}{rest}"
    return Headline("No clear winner", detail, "open")


def headline(analysis: Analysis) -> Headline:
    named = analysis.about.named_pair
    found = _nothing_to_rank(analysis) or (
        _of_named_pair(analysis, named) if named else _of_ranking(analysis)
    )
    swaps = analysis.comparisons.reversed_by_clock.sum()
    if swaps and not found.caveats:
        found.caveats.append(
            f"If the clocks are 2 s off, {swaps:,} of the clear differences between ads turn round."
        )
    if not analysis.about.counts_zaps:
        found.caveats.append(_OLD_STORE)
    if len(recipes := analysis.about.recipes) > 1:
        found.caveats.append(
            f"These figures pool recordings that were measured with {len(recipes)} different sets "
            "of settings or models."
        )
    return found


def turn(row: Row) -> str:
    return (
        f"{'loses' if row['difference'] < 0 else 'gains'} viewers at second {row['second']}, "
        f"from {percent(row['before'])} watching to {percent(row['after'])}"
    )


def _of_ads(analysis: Analysis) -> list[Finding]:
    title, pairs, others = (
        text.titles(analysis.ads),
        analysis.comparisons,
        len(analysis.standings) - 1,
    )
    ads = text.rows(analysis.standings.merge(analysis.ads))
    found = []
    for kind, words, side, order in ("ahead_of", "ahead of", "a", 1), ("behind", "behind", "b", -1):
        most = [ad for ad in ads[::order] if 2 * ad[f"{kind}_count"] > max(others, 2)]
        for ad in most[:MAX_OF_A_KIND]:
            count, own = ad[f"{kind}_count"], pairs[pairs.clear & (pairs[side] == ad["ad_id"])]
            sentence = (
                f"{title[ad['ad_id']]} ({percent(ad['starter_attention'])} watched) is clearly "
                f"{words} {'all' if count == others else f'{count} of the'} {others} other ads"
            )
            if 2 * (~own.needs_right_clock).sum() <= others:
                sentence += ", if the clocks are right"
            if 2 * (~own.owed_to_dayparts).sum() <= others:
                sentence += ", which its dayparts may explain"
            found.append(Finding(kind, ad["ad_id"], f"{sentence}."))
    named = {finding.subject for finding in found}
    among_rest = pairs.clear & ~pairs.a.isin(named) & ~pairs.b.isin(named)
    if 0 < len(named) < others and not among_rest.any():
        sentence = f"The other {others + 1 - len(named)} ads cannot be told apart."
        found.append(Finding("no_difference", "", sentence))
    for ad in [ad for ad in ads[::-1] if ad["zapped"]][:MAX_OF_A_KIND]:
        sentence = (
            f"{title[ad['ad_id']]} is zapped: {percent(ad['tune_away_rate'])} of its viewers "
            f"change channel ({interval(ad, 'tune_away_rate')}), clearly more than for most ads."
        )
        found.append(Finding("zapped", ad["ad_id"], sentence))
    falls = analysis.turns[analysis.turns.difference < 0].sort_values("difference", kind="stable")
    return found + [
        Finding("fall", row["ad_id"], f"{title[row['ad_id']]} {turn(row)}.")
        for row in text.rows(falls[:MAX_OF_A_KIND])
    ]


def cut_rows(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return the rates of each cut that divides the airings, or was asked for."""
    slots = analysis.slots.assign(by="slot", value=analysis.slots.slot.astype("str"))
    rows = pd.concat([analysis.breakdowns, slots], ignore_index=True)
    return {
        str(cut): own.sort_values("starter_attention", ascending=False, kind="stable")
        for cut, own in rows.groupby("by", sort=False)
        if cut in analysis.about.named_cuts
        or (cut not in ("day", "week") and own.starter_attention_low.count() > 1)
    }


def cut_verdict(analysis: Analysis, cut: str, rows: pd.DataFrame) -> tuple[bool, str]:
    """Return whether the cut has a finding, and a sentence on it."""
    pairs = analysis.cut_comparisons[analysis.cut_comparisons.by == cut]
    if pairs.empty:
        return False, "It takes two groups of five or more homes to compare."
    if not pairs.clear.any():
        return False, "No difference is clear."
    if not pairs.like_for_like.any():
        return False, "The gaps may only reflect which ads ran in each group, or when."
    share = dict(zip(rows.value, rows.starter_attention, strict=True))
    clear = pairs[pairs.like_for_like]
    best, worst = clear.a.iloc[0], str(clear.b.value_counts(sort=False).idxmax())
    wins, losses = clear.b[clear.a == best], clear.a[clear.b == worst]
    is_about_worst = len(losses) > len(wins)
    first, *rest = (
        f"{text.name(value)} ({percent(share[value])})"
        for value in ([worst, *losses] if is_about_worst else [best, *wins])
    )
    words = "behind" if is_about_worst else "ahead of"
    return True, f"{first} is clearly {words} {listed(rest, 4)}, allowing for which ads ran."


def findings(analysis: Analysis) -> list[Finding]:
    found = _of_ads(analysis)
    for cut, rows in cut_rows(analysis).items():
        is_clear, sentence = cut_verdict(analysis, cut, rows)
        found += [Finding("cut", cut, f"By {text.name(cut)}: {sentence}")] if is_clear else []
    worn = analysis.wear_out[analysis.wear_out.clear & (analysis.wear_out.difference < 0)]
    return found + [
        Finding(
            "wear_out",
            "",
            f"The ads wear out: attention is {-100 * row['difference']:.0f} points lower the "
            f"{text.ordinal(row['exposure'])} time that a home sees one than the first.",
        )
        for row in text.rows(worn[:1])
    ]


def robustness(analysis: Analysis) -> str:
    table = analysis.robustness
    if not analysis.comparisons.clear.any():
        return "No ad is clearly ahead of another, so there is no result to test."
    if table.empty:
        return "This could not be tested."
    lead = "" if winner(analysis) or analysis.about.named_pair else "There is no winner to test. "
    if table["reversed"].any():
        return f"{lead}Some differences between the ads turn round under these changes."
    if (table.stay_clear < table.differences).any():
        return f"{lead}No difference between the ads turns round, but some are no longer clear."
    return f"{lead}Every clear difference between the ads stays clear under each of these changes."


def benchmark(row: Row) -> str:
    if not row["clear"]:
        return "No clear difference"
    return "Clearly ahead" if row["difference"] > 0 else "Clearly behind"
