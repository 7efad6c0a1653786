"""From counts to probability tables: one file a smoother, over one shared interpolation."""
