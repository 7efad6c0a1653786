"""Draw counts, models and losses with Matplotlib.

Each function draws on the axes given as `ax`, or on a new figure, and returns the axes.
"""

from tallygram.plots.canvas import save
from tallygram.plots.heat_map import table
from tallygram.plots.scores import losses, tokens, tuning

__all__ = ["losses", "save", "table", "tokens", "tuning"]
