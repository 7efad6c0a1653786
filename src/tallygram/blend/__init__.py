"""A blend: several Kneser-Ney models of one text, each looking at different earlier tokens.

Each of those models is a *part* (`parts.py`), and what it looks at is its *view* (`views.py`). A
part's probability is a sum with one *component* for each context length. `lookup.py` finds the
components, and `gate.py` is the small neural network that weighs them. `model.py` adds them up,
with any cache of the document so far. `training.py` finds word classes, and builds the blend.
"""
