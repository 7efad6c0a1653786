"""The public functions and classes, which `tallygram/__init__.pyi` lists.

`model` and `counts` hold the two main classes. `training`, `tuning`, `generating`, `classifying`,
`mixing`, `pruning` and `compiling` hold the functions. They share `options`, which declares the
common keywords; `inputs` and `files`, which check what is read and written; and `labels`.
"""
