"""Score records in bulk, and write the results.

`scored.py` scores one batch. `scorer.py` streams batches through a model, and hands each to the
caller's function. `speller.py` scores an unknown token's spelling, `unknown.py` warns of many such
tokens, and `repetition.py` measures repeated text. `evaluation.py` adds the scores up, `tables.py`
makes columns of them, and `classifying.py` compares several models. `reports.py` writes results.
`shards.py` writes an output for each input file, and notes which are done so that a run can resume.
"""
