"""Split a corpus, and compare settings on the part held out."""
