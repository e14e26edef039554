"""From stored observations to who was there, and whether they watched. Needs no video."""
