"""Score from KenLM's binary files, without converting them. A file holds, in this order:

1. a header, with the kind of file and the number of n-grams of each order (`file.py`);
2. a table from the hash of a word to its id (`words.py`);
3. the n-grams, as hash tables (`probing.py`) or as a bit-packed trie (`trie.py`);
4. the words themselves, unless the file was built with `build_binary -v`.

There is no checksum, and checking every pointer would mean reading the whole file. So only the
sizes are checked on opening, and kernels must be safe on a damaged file: every read goes through
`eight_bytes`, which gives zeros past the end, and every search has a bound.
"""
