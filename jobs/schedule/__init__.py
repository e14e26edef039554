"""What was on each screen, and when. Extraction and aggregation both use it."""
