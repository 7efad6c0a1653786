"""From counts, or from other models, to probability tables."""
