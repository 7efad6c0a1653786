"""Score records in bulk, and write what is made from the scores.

`scored` scores one batch. `scorer` streams batches through a model, and each job gives it a
function to apply to them. `speller` prices the spelling of an unknown token, and `unknown` warns
when there are many. `evaluation` adds the scores up, `tables` makes columns of them and of
`repetition`, and `classifying` compares several models. `reports` writes those results. `shards`
writes an output for each input, with a receipt that lets the run be resumed.
"""
