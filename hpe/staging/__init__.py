"""Rendered people and homes, whose truth is exact, to train and measure on.

Lengths are metres. The screen hangs in the plane z = 0, and the room lies towards -z. y is up,
and x is to the right as the camera sees it. Colours are linear RGB until `camera` exposes them.
"""
