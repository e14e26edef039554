"""The report's findings in plain words, which claim no more than the intervals allow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe.jobs.metrics import breakdowns, uncertainty
from hpe.jobs.report.analysis import Analysis

TURN_S = 3
MIN_TURN = 0.1

_WHY_NO_INTERVAL = {
    uncertainty.TOO_FEW: "Fewer than five homes, allowing for their weights, had a viewer for any "
    "one ad. So few cannot show how much homes differ, so there are no intervals.",
    uncertainty.UNSTATED: "The manifest does not say which household each recording is from. "
    "Viewers of one home are alike, so without that there are no intervals.",
}


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str
    verdict: str
    """`clear`, `open` or `none`."""


def percent(share: float) -> str:
    return "n/a" if pd.isna(share) else f"{share:.0%}"


def points(difference: float) -> str:
    return (
        "n/a"
        if pd.isna(difference)
        else f"{round(100 * difference):+d}".replace("-", "\u2212").replace("+0", "0")
    )


def titles(ads: pd.DataFrame) -> dict[str, str]:
    """An ad goes by its name, with its id beside it if another has the same name."""
    named = ads.name.where(~ads.name.duplicated(keep=False), ads.name + " (" + ads.ad_id + ")")
    return dict(zip(ads.ad_id, named.fillna("Ad " + ads.ad_id), strict=True))


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def finding(analysis: Analysis) -> Finding:
    ads, title = analysis.ads, titles(analysis.ads)
    rated, ranked = ads.dropna(subset="attention_rate"), ads.dropna(subset="attention_rate_low")
    if ads.empty:
        return Finding(
            "No ads to report on",
            "No ad is logged for these recordings. Give an ad log with --ads.",
            "none",
        )
    if not ads.airings.any():
        return Finding(
            "No airing could be measured",
            "The ads aired while no camera ran, or while the room could not be seen."
            if analysis.failed_sessions.empty
            else "Some sessions could not be aggregated. The coverage below gives the causes.",
            "none",
        )
    if rated.empty:
        return Finding(
            "Nobody was present during the ads",
            "The rooms could be seen, and no viewer was found in them while an ad was on.",
            "none",
        )
    top = rated.iloc[0]
    share = f"Viewers faced the screen for {percent(top.attention_rate)} of their time in the room"
    if ranked.empty:
        highest = ", the highest rate measured" if len(rated) > 1 else ""
        detail = f"{share} during {title[top.ad_id]}{highest}. {_WHY_NO_INTERVAL[top.no_interval]}"
        return Finding("No winner can be named", detail, "none")
    interval = f"{percent(top.attention_rate_low)} to {percent(top.attention_rate_high)}"
    share += f" (95% interval {interval}, from {top.households:,} homes)."
    if len(rated) > len(ranked):
        share += f" Ads without an interval ({len(rated) - len(ranked):,}) are not ranked."
    if len(ranked) == 1:
        return Finding(f"{title[top.ad_id]} is the only ad that can be ranked", share, "none")
    leads = analysis.comparisons[analysis.comparisons.a == top.ad_id]
    close = [title[ad_id] for ad_id in leads.b[~leads.clear]]
    if close or len(leads) < len(ranked) - 1:
        rivals = _listed(close or ["the next ad"])
        doubt = f"Its lead over {rivals} could be chance in which homes were measured."
        return Finding(
            f"No clear winner: {title[top.ad_id]} leads, but not surely", f"{share} {doubt}", "open"
        )
    lead = leads.iloc[0]
    margin = (
        f"It is {100 * lead.difference:.0f} points ahead of {title[lead.b]} (interval "
        f"{100 * lead.difference_low:.0f} to {100 * lead.difference_high:.0f}), and its lead over "
        "every other ranked ad is more than chance would explain."
    )
    return Finding(f"{title[top.ad_id]} won the most attention", f"{share} {margin}", "clear")


def turns(curve: pd.DataFrame) -> str:
    """Name the steepest rise and the steepest fall of an ad's curve, within `TURN_S` seconds."""
    second, rate = curve.dropna(subset="attention_rate")[["second", "attention_rate"]].to_numpy().T
    pairs = [(n, n + step) for step in range(1, TURN_S + 1) for n in range(len(rate) - step)]
    changes = np.array(
        [
            rate[to] - rate[start] if second[to] - second[start] <= TURN_S else 0
            for start, to in pairs
        ]
    )
    sentences = []
    for sign, verb in (1, "won"), (-1, "lost"):
        if pairs and (sign * changes).max() >= MIN_TURN:
            start, to = pairs[int((sign * changes).round(6).argmax())]
            sentences.append(
                f"Most {verb} from second {second[start]:.0f} to {second[to]:.0f} "
                f"({percent(rate[start])} to {percent(rate[to])})."
            )
    return " ".join(sentences) or "No rise or fall of ten points within three seconds."


def survival(analysis: Analysis) -> tuple[str, pd.DataFrame]:
    """Say whether the order holds: of the ranked ads, or of all if none is ranked."""
    rates = analysis.sensitivity.set_index("ad_id")
    ranked = analysis.ads.dropna(subset="attention_rate_low").ad_id
    rates = rates.loc[ranked] if len(ranked) else rates
    table = breakdowns.order_survives(rates)
    if len(rates) < 2:
        return "With fewer than two ads there is no order to test.", table[:0]
    if not table.pairs_swapped.any():
        return "Yes. The order of the ads is the same under all four changes.", table
    if (table.leader == rates.attention_rate.idxmax()).all():
        return (
            "The leader stays first under all four changes; some ads below it swap places.",
            table,
        )
    return "No. Another ad comes first under at least one of these changes.", table
