"""The stage of the job that finds the creatives in the recordings' sound."""
