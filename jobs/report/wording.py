"""The report's findings in a client's words. Each has passed a test."""

from dataclasses import dataclass, field, replace

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.claims import ALL_LENGTHS
from hpe.jobs.metrics.money import PRICE
from hpe.jobs.report import text
from hpe.jobs.report.figures import Analysis
from hpe.jobs.report.text import Row, counted, interval, listed, percent

MAX_OF_A_KIND = MAX_RECOMMENDATIONS = 3
"""Further findings of one kind are left to each ad's own entry."""
_WHY_NO_INTERVAL = {
    uncertainty.TOO_FEW: "Fewer than five homes, allowing for their weights, had a viewer when any "
    "one ad began. So few cannot show how much homes differ, so there are no intervals.",
    uncertainty.UNSTATED: "The manifest does not say which household each recording is from. "
    "Viewers of one home are alike, so without that there are no intervals.",
}
_ROTATE = "To find out, let them take turns in the same programmes and places in the break."
_PLACES = {"alone": "breaks with one ad", "not first": "later places in the break"}
_PLACES |= {place: f"the {place} place in the break" for place in ("first", "last")}
_PLACES["middle"] = "the middle of the break"


@dataclass(frozen=True)
class Headline:
    title: str
    detail: str
    verdict: str = "none"
    """`clear`, `open` or `none`."""
    caveats: list[str] = field(default_factory=list)
    winner: str = ""
    """An ad's id."""


@dataclass(frozen=True)
class Finding:
    kind: str
    subject: str
    """An ad's id, a cut's name or nothing."""
    text: str
    advice: str = ""
    """What to do about it."""


def subject(analysis: Analysis) -> str:
    """Say what was selected, as in "Acme · channel: ITV1"."""
    return " · ".join(
        ("" if column == "brand" else f"{text.name(column)}: ")
        + " or ".join(map(text.name, values))
        for column, values in analysis.about.conditions.items()
    )


def scope(analysis: Analysis) -> str:
    about, period = analysis.about, text.period(analysis.dates)
    period = (
        f"The last {about.recent_days} days: {period}" if about.recent_days and period else period
    )
    return " · ".join(filter(None, [period, counted(about.homes, "home")]))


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
    if ads.starter_attention_low.isna().all():
        is_unstated = (ads.no_interval == uncertainty.UNSTATED).any()
        why = _WHY_NO_INTERVAL[uncertainty.UNSTATED if is_unstated else uncertainty.TOO_FEW]
        return Headline("No winner can be named", why)
    return None


def _points(difference: float) -> str:
    return counted(abs(round(100 * difference)), "point")


def gap(pair: Row, title: dict[str, str]) -> str:
    """Say how much of the measured gap between two ads is the ads, and how much their placement."""
    raw, of_ads = round(100 * pair["raw_difference"]), round(100 * pair["difference"])
    if abs(raw - of_ads) < 2:
        return ""
    helped = title[pair["a" if raw > of_ads else "b"]]
    stood = f"was {_points(raw / 100)} {'ahead' if raw > 0 else 'behind'}" if raw else "was level"
    return (
        f"As they ran, {title[pair['a']]} {stood}: {text.points(of_ads / 100)} from the "
        f"ads themselves, and {text.points((raw - of_ads) / 100)} from slots, audiences and "
        f"lengths that favoured {helped}."
    )


def _against(analysis: Analysis, pair: Row) -> str:
    title, share = text.titles(analysis.ads), analysis.ads.set_index("ad_id").adjusted_attention
    a, b = pair["a"], pair["b"]
    both = (
        f"{percent(share[a])} of {title[a]} and {percent(share[b])} of {title[b]}"
        if share[[a, b]].notna().all()
        else f"more of {title[a]} than of {title[b]}"
    )
    return (
        f"In the same slots and homes, viewers would watch {both}: a gap of "
        f"{_points(pair['difference'])} ({interval(pair, 'difference')}). {gap(pair, title)}"
    ).strip()


def _qualified(claim: str, detail: str, pairs: pd.DataFrame, leader: str) -> Headline:
    """State a clear result, unless a small error in the cameras' clocks would turn it round."""
    if pairs.reversed_by_clock.any():
        caveat = "If the cameras' clocks are 2 s off, the order changes."
        return Headline(
            f"No safe winner: {leader} leads only if the clocks are right", detail, "open", [caveat]
        )
    caveat = (
        "If the cameras' clocks are 2 s off, the order is the same, but the lead could be chance."
    )
    caveats = [caveat] * bool(pairs.needs_right_clock.any())
    return Headline(claim, detail, "open" if caveats else "clear", caveats, pairs.a.iloc[0])


def _inseparable(names: list[str]) -> str:
    return (
        f"{listed(names)} ran in slots of {'their' if len(names) > 1 else 'its'} own, so the ad "
        f"cannot be told apart from where it ran. {_ROTATE}"
    )


def _of_named_pair(analysis: Analysis, ad_ids: tuple[str, str]) -> Headline:
    title, pairs = text.titles(analysis.ads), analysis.comparisons[analysis.comparisons.named]
    names = [title[ad_id] for ad_id in ad_ids]
    if pairs.empty or not pairs.separable.all():
        too_few = "A comparison needs five effective homes for each ad, with a viewer at its start."
        return Headline(
            f"{listed(names)} cannot be compared", _inseparable(names) if len(pairs) else too_few
        )
    (pair,) = text.rows(pairs)
    detail = f"{_against(analysis, pair)} This pair was named in advance, so it was tested alone."
    if not pair["clear"]:
        return Headline(f"No clear difference between {listed(names)}", detail, "open")
    return _qualified(
        f"{title[pair['a']]} is watched more than {title[pair['b']]}",
        detail,
        pairs,
        title[pair["a"]],
    )


def _of_ranking(analysis: Analysis) -> Headline:
    ads, pairs, title = analysis.ads, analysis.comparisons, text.titles(analysis.ads)
    (top,) = text.rows(ads[:1])
    name, leads = title[top["ad_id"]], pairs[pairs.a == top["ad_id"]]
    unranked = ads.attention_rate.count() - ads.starter_attention_low.count()
    rest = f" Too few homes saw {counted(unranked, 'other ad')} for a rank." if unranked else ""
    if leads.empty:
        share, ends = percent(top["starter_attention"]), interval(top, "starter_attention")
        detail = f"Viewers watched {share} of it ({ends})."
        return Headline(f"{name} is the only ad that can be ranked", detail + rest)
    apart = [title[ad_id] for ad_id in leads.b[~leads.separable]]
    if len(apart) == len(leads):
        return Headline(
            "The ads cannot be told apart from where they ran",
            _inseparable([name, *apart]) + rest,
            "open",
        )
    leads = leads[leads.separable]
    detail = _against(analysis, text.rows(leads[:1])[0])
    caveats = [_inseparable(apart)] if apart else []
    if not leads.clear.all():
        close = listed([name, *(title[ad_id] for ad_id in leads.b[~leads.clear])])
        return Headline(
            "No clear winner", f"{close} are too close to call. {detail}{rest}", "open", caveats
        )
    if apart:
        return Headline(
            f"No winner yet: {name} leads the ads that can be compared",
            detail + rest,
            "open",
            caveats,
        )
    detail += " It is clearly ahead of every other ranked ad." if len(leads) > 1 else ""
    return _qualified(f"{name} won the most attention", detail + rest, leads, name)


def headline(analysis: Analysis) -> Headline:
    named = analysis.about.named_pair
    found = _nothing_to_rank(analysis) or (
        _of_named_pair(analysis, named) if named else _of_ranking(analysis)
    )
    swaps = analysis.comparisons.reversed_by_clock.sum()
    turned = f"If the cameras' clocks are 2 s off, {swaps:,} of the clear differences turn round."
    return replace(
        found, caveats=(found.caveats or [turned] * bool(swaps)) + analysis.about.caveats
    )


def turn(row: Row) -> str:
    return (
        f"{'loses' if row['difference'] < 0 else 'gains'} viewers at second {row['second']}, "
        f"from {percent(row['before'])} watching to {percent(row['after'])}"
    )


def _of_ads(analysis: Analysis) -> list[Finding]:
    title, others = text.titles(analysis.ads), len(analysis.standings) - 1
    pairs, ads = analysis.comparisons, analysis.standings.merge(analysis.ads)
    found = []
    for kind, words, side, order in ("ahead_of", "ahead of", "a", 1), ("behind", "behind", "b", -1):
        most = ads[2 * ads[f"{kind}_count"] > max(others, 2)][::order]
        for ad in text.rows(most[:MAX_OF_A_KIND]):
            count, leads = ad[f"{kind}_count"], pairs[pairs.clear & (pairs[side] == ad["ad_id"])]
            sentence = (
                f"{title[ad['ad_id']]} ({percent(ad['adjusted_attention'])} watched) is clearly "
                f"{words} {'all' if count == others else f'{count:,} of the'} {others:,} other ads"
            )
            is_safe = bool(2 * leads.needs_right_clock.sum() <= len(leads))
            advice = f"Replace or rework {title[ad['ad_id']]}." * (is_safe and kind == "behind")
            sentence = sentence.replace("all 2 other", "both other")
            sentence += "." if is_safe else ", if the clocks are right."
            found.append(Finding(kind, ad["ad_id"], sentence, advice))
    for ad in text.rows(ads[ads.zapped].nlargest(MAX_OF_A_KIND, "tune_away_rate")):
        sentence = (
            f"{title[ad['ad_id']]} is zapped: {percent(ad['tune_away_rate'])} of its viewers "
            f"change channel ({interval(ad, 'tune_away_rate')}), clearly more than for most ads."
        )
        found.append(Finding("zapped", ad["ad_id"], sentence))
    for row in text.rows(
        analysis.turns.query("difference < 0").nsmallest(MAX_OF_A_KIND, "difference")
    ):
        advice = f"Look again at second {row['second']} of {title[row['ad_id']]}."
        found.append(Finding("fall", row["ad_id"], f"{title[row['ad_id']]} {turn(row)}.", advice))
    return found


def cut_title(cut: str) -> str:
    return "place in the break" if cut == "slot" else text.name(cut)


def cut_rows(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Return the rates of each cut that was tested, or was asked for."""
    slots = analysis.slots.assign(by="slot", value=analysis.slots.slot.astype("str"))
    rows = pd.concat([analysis.breakdowns, slots], ignore_index=True)
    tested = set(analysis.cut_comparisons.by)
    return {
        str(cut): groups.sort_values(["adjusted_attention", "starter_attention"], ascending=False)
        for cut, groups in rows.groupby("by", sort=False)
        if cut in analysis.about.named_cuts or cut in tested
    }


def cut_verdict(analysis: Analysis, cut: str, rows: pd.DataFrame) -> tuple[bool, str]:
    """Return whether the cut has a finding, and a sentence on it."""
    pairs = analysis.cut_comparisons[analysis.cut_comparisons.by == cut]
    if pairs.empty:
        by_cost = "Lengths are compared by the cost of their attentive seconds."
        return (
            False,
            by_cost if cut == "length" else "These groups are not tested against each other.",
        )
    if not pairs.separable.any():
        return False, "The groups cannot be told apart from which ads ran in each, or where."
    if not pairs.clear.any():
        return False, "No difference is clear."
    share, clear = dict(zip(rows.value, rows.adjusted_attention, strict=True)), pairs[pairs.clear]
    best, worst = clear.a.iloc[0], str(clear.b.value_counts(sort=False).idxmax())
    wins, losses = clear.b[clear.a == best], clear.a[clear.b == worst]
    is_about_worst = len(losses) > len(wins)
    named = [
        text.name(value) + (f" ({percent(share[value])})" if pd.notna(share[value]) else "")
        for value in ([worst, *losses] if is_about_worst else [best, *wins])
    ]
    words = "behind" if is_about_worst else "ahead of"
    return True, f"Other things being equal, {named[0]} is clearly {words} {listed(named[1:], 4)}."


def buy(by: str, value: str) -> str:
    if by == "length":
        return f"{value} ads"
    return _PLACES.get(value, value) if by == "position" else text.name(value)


def _of_moves(analysis: Analysis) -> list[Finding]:
    found = []
    for move in text.rows(analysis.moves[analysis.moves.clear]):
        by, currency, ends = move["by"], move["currency"], (move["from_value"], move["to_value"])
        prices = (
            analysis.buys[analysis.buys.by == by]
            .sort_values("spend")
            .groupby("value")[PRICE]
            .last()
        )
        (source, target) = (buy(by, end) for end in ends)
        (dear, cheap) = (text.money(prices[end], currency) for end in ends)
        sentence = (
            f"1,000 attentive seconds cost {dear} with {source}, and {cheap} with {target}. Moving "
            f"{percent(move['share_of_budget'])} of the budget would earn {move['gain']:.1%} more "
            f"of them in all ({move['gain_low']:.1%} to {move['gain_high']:.1%}), "
            "at the logged prices" + ("." if by == "length" else " and with the same ads.")
        )
        advice = f"Move {text.money(move['spend'], currency)} from {source} to {target}."
        found.append(Finding("move", by, sentence, advice))
    return found


def wear_out(analysis: Analysis) -> tuple[bool, str]:
    """Return whether the ads wear out, and a sentence on it."""
    trend = next(iter(text.rows(analysis.wear_out_trend)), None)
    if not trend:
        return (
            False,
            "Fewer than five homes were seen with the same ad twice, so wear-out cannot be judged.",
        )
    if not trend["separable"]:
        return False, "Later viewings ran in slots of their own, so wear-out cannot be judged."
    first, last = (text.ordinal(trend[f"{end}_exposure"]) for end in ("from", "to"))
    span = f"by a home's {last} viewing of an ad, against its {first}"
    is_worn = trend["clear"] and trend["difference"] < 0
    ends = interval(trend, "difference")
    if is_worn:
        fall = f"the share watched is {_points(trend['difference'])} lower {span} ({ends})"
        return True, f"The ads wear out: in the same slots, {fall}."
    change = f"The share watched changes by {ends} points {span}."
    return False, f"There is no clear sign of wear. {change}"


def benchmark(row: Row) -> str:
    if not row["clear"]:
        return "No clear difference" if row["separable"] else "Not comparable"
    return "Clearly ahead" if row["difference"] > 0 else "Clearly behind"


def _of_benchmark(analysis: Analysis) -> list[Finding]:
    return [
        Finding(
            "benchmark",
            "",
            f"These ads are {benchmark(row).lower()}{' of' * (row['difference'] > 0)} other "
            f"advertisers' in the same slots, by {_points(row['difference'])} "
            f"({interval(row, 'difference')}).",
        )
        for row in text.rows(
            analysis.benchmark[
                analysis.benchmark.clear & (analysis.benchmark.length == ALL_LENGTHS)
            ]
        )
    ]


def findings(analysis: Analysis) -> list[Finding]:
    found = _of_benchmark(analysis) + _of_ads(analysis) + _of_moves(analysis)
    for cut, rows in cut_rows(analysis).items():
        is_clear, sentence = cut_verdict(analysis, cut, rows)
        found += [Finding("cut", cut, f"By {cut_title(cut)}. {sentence}")] if is_clear else []
    is_worn, sentence = wear_out(analysis)
    advice = "Show each home an ad fewer times, or bring in a fresh one sooner."
    return found + [Finding("wear_out", "", sentence, advice)] * is_worn


def recommendations(analysis: Analysis, headline: Headline, found: list[Finding]) -> list[Finding]:
    """Take one of each kind, the weightiest first, and no two about one ad."""
    chosen, pairs, title = [], analysis.comparisons, text.titles(analysis.ads)
    if headline.verdict == "clear":
        leads = (
            pairs[pairs.named] if analysis.about.named_pair else pairs[pairs.a == headline.winner]
        )
        last = text.rows(leads[-1:])[0]
        reason = (
            f"Each airing that it takes from {title[last['b']]} gains "
            f"{_points(last['difference'])} of the ad watched ({interval(last, 'difference')})."
        )
        chosen.append(
            Finding(
                "winner",
                headline.winner,
                reason,
                f"Give {title[headline.winner]} more of the airtime.",
            )
        )
    for kind in "move", "wear_out", "fall", "behind":
        taken = {finding.subject for finding in chosen if finding.subject}
        chosen += [
            finding
            for finding in found
            if finding.kind == kind and finding.advice and finding.subject not in taken
        ][:1]
    return chosen[:MAX_RECOMMENDATIONS]


def robustness(analysis: Analysis) -> str:
    table = analysis.robustness
    if table.empty:
        return ""
    clocks = "with the cameras' clocks 2 s off each way, and " * ("early" in set(table.variant))
    tried = (
        f"The clear differences between ads were tested again {clocks}"
        "with looking at the screen judged a quarter tighter and looser."
    )
    if table["reversed"].any():
        return f"{tried} Some turn round."
    if (table.stay_clear < table.differences).any():
        return f"{tried} None turns round, but some are no longer clear."
    return f"{tried} All stay clear."
