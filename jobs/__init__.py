"""What users run: plan, extract, aggregate, report, the store and the command line."""
