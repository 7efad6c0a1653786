"""From a raw corpus to new text that reads well.

`reading` takes the text out of its files, and `chats` finds a log's messages. `kinds` sees whether
it is a list, messages or prose, and cuts it into entries.
`search` trains a model with no smoothing, samples from it, and keeps what passes the `checks`.
"""
