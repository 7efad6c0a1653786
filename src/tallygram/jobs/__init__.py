"""Work on whole corpora, on threads or on a `cluster`.

`counting` counts a corpus in pieces, and `shapes` warns if it seems to be split wrongly. `scoring`
serves `eval`, `score`, `filter` and `classify`. `tune`, `mix`, `generating` and `complete` each
serve one command. `held_out` reads the text on which the first two fit their parameters.
"""
