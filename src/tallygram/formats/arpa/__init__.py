r"""ARPA, the text format that n-gram toolkits share.

A file has a section for each order. A section has a heading, such as `\2-grams:`, and then lines,
such as `-0.52 the cat -0.30`: a log probability, the tokens, and perhaps a back-off weight.

`reading` has `parsing` turn the lines into arrays, and `section` sort those into a model's levels.
`writing` goes the other way. `numbers` and `escaping` serve both.
"""
