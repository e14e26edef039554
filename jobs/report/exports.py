"""The report's figures as CSV files and a workbook, in which no text can become a formula."""

from dataclasses import fields
from pathlib import Path

import pandas as pd
import xlsxwriter

from hpe.jobs.report.analysis import Analysis

MAX_ADS_FOR_ALL_PAIRS = 50
MAX_SHEET_ROWS = 1_048_575
NAMES = [field.name for field in fields(Analysis) if field.name != "dates"]


def key_comparisons(analysis: Analysis, max_ads: int) -> pd.DataFrame:
    """With more ads than that, keep the leader against each, and each against the next."""
    pairs = analysis.comparisons
    if pairs.a.nunique() < max_ads:
        return pairs
    return pairs[(pairs.a == pairs.a.iloc[0]) | ~pairs.a.duplicated()]


def tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    every = {name: getattr(analysis, name) for name in NAMES}
    return every | {"comparisons": key_comparisons(analysis, MAX_ADS_FOR_ALL_PAIRS)}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """CSV has no types, so text that a spreadsheet would run gets an apostrophe before it."""
    guarded = {
        name: table[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name in table.columns
        if table[name].dtype == "str"
    }
    table.assign(**guarded).to_csv(path, index=False, encoding="utf-8-sig")


def write_workbook(sheets: dict[str, pd.DataFrame], path: Path) -> None:
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            if len(table) > MAX_SHEET_ROWS:
                sheet.write_string(0, 0, f"Too long for a sheet: see {name}.csv.")
                continue
            for column, heading in enumerate(table.columns):
                sheet.set_column(column, column, max(12, len(heading) + 2))
                sheet.write_string(0, column, heading, bold)
                values = table[heading].reset_index(drop=True).dropna()
                for row, value in zip(values.index + 1, values.tolist(), strict=True):
                    write = sheet.write_string if isinstance(value, str) else sheet.write
                    write(row, column, value)
