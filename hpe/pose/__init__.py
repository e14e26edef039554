"""Head pose estimators. Each is called with a picture and boxes, and returns `Poses`."""
