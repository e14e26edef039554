"""The report's figures as CSV files and a workbook, in which no text can become a formula."""

import io

import pandas as pd
import xlsxwriter

from hpe.jobs.report.figures import TABLES
from hpe.jobs.report.view import View

MAX_SHEET_ROWS = 100_000
"""A longer table is only in its CSV file. Writing it as a sheet would outlast all the rest."""
NAMES = ["findings", *TABLES]
# What each kind of report file holds, by which it is known again whatever it is named.
PAGE_MARK, SHEET_MARK = '<section id="coverage">', 'name="funnel"'
DECK_MARK, CHART_MARK = "hpe report deck", "hpe report chart"


def tables(view: View) -> dict[str, pd.DataFrame]:
    """Return those that have rows."""
    headline = view.headline
    said = [("headline", headline.winner, f"{headline.title}. {headline.detail}")]
    said += [("caveat", "", caveat) for caveat in headline.caveats]
    said += [
        ("recommendation", finding.subject, f"{finding.advice} {finding.text}")
        for finding in view.recommendations
    ]
    said += [(finding.kind, finding.subject, finding.text) for finding in view.findings]
    every = {name: getattr(view.analysis, name) for name in TABLES}
    findings = pd.DataFrame(said, columns=["kind", "subject", "text"])
    return {"findings": findings} | {name: rows for name, rows in every.items() if len(rows)}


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
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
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
            cells = table.astype(object).where(table.notna(), None).to_numpy()
            for row, values in enumerate(cells, 1):
                for column, value in enumerate(values):
                    if value is not None:
                        write = sheet.write_string if isinstance(value, str) else sheet.write
                        write(row, column, value)
    return file.getvalue()
