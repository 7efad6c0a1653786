"""What a sample must obey, whatever its probability.

`combined` makes a rule of each option, and joins them. A rule about the text is an automaton over
token ids: `automata` builds those that search for a text, `patterns` those of a regular
expression, and `spelling` those that count or exclude characters.
"""
