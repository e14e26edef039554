"""The recipes that make the shipped models. The networks need the `train` extra."""
