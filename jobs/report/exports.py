"""The report's figures as CSV files and a workbook, in which no text can become a formula."""

import io
from dataclasses import asdict

import pandas as pd
import xlsxwriter

from hpe.jobs.report.figures import TABLES
from hpe.jobs.report.view import View

MAX_ADS_FOR_ALL_PAIRS = 50
MAX_SHEET_ROWS = 1_048_575
NAMES = ["findings", *TABLES]


def _key_comparisons(pairs: pd.DataFrame) -> pd.DataFrame:
    """With many ads, keep the leader against each, each against the next, and the named pair."""
    if pairs.a.nunique() < MAX_ADS_FOR_ALL_PAIRS:
        return pairs
    return pairs[(pairs.a == pairs.a.iloc[0]) | ~pairs.a.duplicated() | pairs.named]


def tables(view: View) -> dict[str, pd.DataFrame]:
    headline = view.headline
    said = [{"kind": "headline", "subject": "", "text": f"{headline.title}. {headline.detail}"}]
    said += [{"kind": "caveat", "subject": "", "text": caveat} for caveat in headline.caveats]
    every = {name: getattr(view.analysis, name) for name in TABLES}
    every["comparisons"] = _key_comparisons(view.analysis.comparisons)
    return every | {"findings": pd.DataFrame(said + list(map(asdict, view.findings)))}


def as_csv(table: pd.DataFrame) -> bytes:
    """CSV has no types, so text that a spreadsheet would run gets an apostrophe before it."""
    guarded = {
        name: table[name].astype("str").str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name in table.columns
        if pd.api.types.infer_dtype(table[name]) == "string"
    }
    return table.assign(**guarded).to_csv(index=False).encode("utf-8-sig")


def as_workbook(sheets: dict[str, pd.DataFrame]) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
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
    return file.getvalue()
