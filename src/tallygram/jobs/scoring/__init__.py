"""Score records in bulk, and what is made from the scores.

`scorer.py` streams batches through a model. Each other job gives it a function to apply to every
scored batch: `evaluation.py` adds the scores up, `reports.py` writes them out, and `filtering.py`
keeps the likely records, with a cut-off that `calibration.py` can fit.

`explanation.py` lists a batch's scores token by token. `speller.py` gives the cost of spelling an
unknown token, and `unknown.py` warns when there are many.
"""
