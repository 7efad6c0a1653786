"""A blend: several Kneser-Ney models of one text, each seeing the history in its own way.

`views` lists the ways to see a history, and `classes` finds the word classes that some of them use.
`parts` estimates one model for each view. Every context length of a part is a *component*: `lookup`
finds what each gives to a token, and `cache` adds components that remember the document. `gate`
weighs the components by how well each knows its context. `training` makes a `model` of them.
"""
