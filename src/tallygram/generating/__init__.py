"""From a raw corpus to new text that reads well.

`reading` takes the text out of its files, and `chats` finds the messages in it. `kinds` sees what
the text is, and cuts it into entries. `corpus` runs those steps, and saves the result. `composing`
chooses settings, trains a model, samples from it, and keeps the samples that pass the `checks`.
"""
