"""Score records in bulk, and what is made from the scores.

Scoring       `scored.py` scores one batch, whole or as fragments (`framing.py`). `scorer.py`
              streams batches through a model, and each job gives it a function to apply to them.
              `speller.py` prices an unknown token's spelling, and `unknown.py` warns of many.
`eval`        `evaluation.py` adds the scores up.
`score`       `reports.py` chooses the form of the output: text from `listings.py`, which gets
              tokens from `explanation.py`, or columns from `tables.py`.
`filter`      `filtering.py` keeps the records that pass a `criterion.py`, whose cut-off may come
              from good text (`calibration.py`) or from the text's own `ranking.py`.
`classify`    `classifying.py` compares several models.
Many outputs  `shards.py` writes one for each input, and `receipts.py` lets that be resumed.
"""
