"""Contracts shared by every layer: tables, settings, input rows, store paths. No I/O."""
