"""The public functions and classes, which `tallygram/__init__.pyi` lists.

`model/` holds Model, and `counts.py` Counts. The functions are in files named for their jobs, such
as `training.py`. Four files serve them all: `options.py` declares the shared keywords, `inputs.py`
and `files.py` check what is read and written, and `labels.py` converts between tokens and ids.
"""
