"""The probability tables, and the questions they answer."""
