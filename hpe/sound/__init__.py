"""Find known ads in the sound of a recording. No sound, and no print of a room, leaves here."""
