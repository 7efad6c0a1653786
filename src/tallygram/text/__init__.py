"""From files and strings to token ids."""
