"""The folder of Parquet tables, and the state that lets runs add to it safely."""
