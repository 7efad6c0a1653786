"""Draw sequences from a model, freely or conditioned on rules."""
