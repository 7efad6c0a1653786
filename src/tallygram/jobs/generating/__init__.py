"""From a raw corpus to new text that reads well.

`reading` takes the text out of its files, `chats` finds a log's messages, and `lists` puts a list
one entry to a line. `kinds` sees whether it is a list, messages or prose, and cuts it into entries.
`recipe` chooses the orders and lengths that suit those. `search` trains a model with no smoothing,
samples from it, and keeps the samples that pass `checks`. `bridges` lets it go on from a prefix
that the corpus lacks.
"""
