"""From a raw corpus to new text that reads well.

`reading` takes the text out of its files, and `chats` finds a log's messages. `kinds` sees whether
the text is a list, messages or prose, and cuts it into entries. `composing` chooses settings,
trains a model on the entries, samples from it, and keeps the samples that pass the `checks`.
"""
