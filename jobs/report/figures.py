"""Everything that a report may show. Pages, decks and exports are drawn from this alone."""

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class About:
    version: str | None
    """Of the store's totals, when they were read."""
    conditions: dict[str, list[str]]
    """The values that were selected, by column."""
    named_cuts: list[str]
    named_pair: tuple[str, str] | None
    homes: int
    hours: float
    unlogged_hours: float
    """Of those, the hours on channels that no ad log covers."""
    counts_zaps: bool
    """False for a store of format 1 that has not been aggregated since."""
    note: str | None
    settings: dict[str, Any]
    recipes: list[dict[str, Any]]


@dataclass(frozen=True)
class Analysis:
    """The manual's page on the report describes each table."""

    dates: list[str]
    about: About
    ads: pd.DataFrame
    """`ad_metrics` for the selection; the ads that can be ranked come first."""
    ad_seconds: pd.DataFrame
    standings: pd.DataFrame
    comparisons: pd.DataFrame
    turns: pd.DataFrame
    benchmark: pd.DataFrame
    reach: pd.DataFrame
    frequency: pd.DataFrame
    spend: pd.DataFrame
    slots: pd.DataFrame
    ad_slots: pd.DataFrame
    wear_out: pd.DataFrame
    ad_wear_out: pd.DataFrame
    breakdowns: pd.DataFrame
    ad_breakdowns: pd.DataFrame
    cut_comparisons: pd.DataFrame
    sensitivity: pd.DataFrame
    robustness: pd.DataFrame
    funnel: pd.DataFrame
    not_counted: pd.DataFrame
    unrated: pd.DataFrame
    homes: pd.DataFrame
    failed_sessions: pd.DataFrame
    clocks: pd.DataFrame
    heard: pd.DataFrame
    unheard_ads: pd.DataFrame


TABLES = [field.name for field in fields(Analysis) if field.type is pd.DataFrame]
