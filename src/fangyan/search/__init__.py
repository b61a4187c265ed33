"""From encoder output to tokens and their times."""
