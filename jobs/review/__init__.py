"""The operator's page: the panel's homes, their cameras and zones, and coding by eye."""
