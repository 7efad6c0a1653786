"""A blend: several Kneser-Ney models of one text, each seeing the history in its own way.

`views` lists the ways to see a history, and `parts` estimates one model for each. Every context
length of a part is a *component*. `lookup` finds what each component gives to a token, and `gate`
weighs the components by how well each knows its context. `model` puts them together, with a cache
of the document so far. `training` finds word classes, and builds the whole blend.
"""
