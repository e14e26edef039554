"""A staged panel, made from a public-domain portrait that a dependency ships."""
