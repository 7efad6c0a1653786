"""Count-based language models: count, smooth, score, predict and sample.

>>> import tallygram as tg
>>> model = tg.train(["aba", "ada"], order=2, smoothing=tg.Additive(alpha=1))
>>> round(model.predict("a")[tg.END], 6)
0.375
"""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that each command imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
