"""From stored observations and logs to viewers, airings and exposures. Opens no video."""
