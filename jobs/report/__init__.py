"""The report: its figures, its words and charts, and its files."""
