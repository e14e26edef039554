"""What each kind of report file holds, by which it is known again whatever it is named."""

PAGE_MARK = '<section id="coverage">'
SHEET_MARK = 'name="ad_wear_out"'
DECK_MARK = "hpe report deck"
CHART_MARK = "hpe report chart"
