r"""ARPA, the text format that n-gram toolkits share.

A file has a section for each order. A section has a heading, such as `\2-grams:`, and then rows,
such as `-0.52 the cat -0.30`: a log probability, the tokens, and perhaps a back-off weight.

`reading` drives four steps: `layout` cuts the file into chunks of lines, `rows` parses them,
`section` sorts them into a level, and `tables` holds the levels and adds the n-grams that the file
leaves out. `writing` goes the other way. `numbers` and `escaping` serve both.
"""
