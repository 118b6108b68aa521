"""What the text of one cell means: a number, a date, an id or nothing."""
