"""Count-based language models: count, smooth, score, predict and sample.

>>> import tallygram as tg
>>> model = tg.train(["aba", "ada"], order=2, smoothing=tg.Additive(alpha=1))
>>> round(model.predict("a")[tg.END], 6)
0.375
"""

import gc

import lazy_loader

import tallygram.runtime.forking  # noqa: F401  Its hooks must be set before any name loads.

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that each command imports only what it needs.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Load a name with the collector paused, as imports make many objects and no garbage.

    A program that has paused the collector itself, or has frozen its objects, is left as it is.
    """
    if name not in __all__ or not gc.isenabled() or gc.get_freeze_count():
        return _load(name)
    gc.disable()
    try:
        # lazy_loader 0.4 keeps no name, and a pause at every use would stop all collection.
        globals()[name] = loaded = _load(name)
        return loaded
    finally:
        gc.freeze()
        gc.unfreeze()  # This moves them all to the oldest generation, which is seldom searched.
        gc.enable()
