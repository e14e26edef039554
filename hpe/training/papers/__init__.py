"""Training for the methods of the two papers."""
