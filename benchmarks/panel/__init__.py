"""Stage a panel of homes whose truth is known, and score the job against it."""
