"""The metrics, as pure functions of the `airings` and `exposures` tables."""
