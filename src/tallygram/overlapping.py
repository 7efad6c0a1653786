"""Find texts in a corpus: index the texts, and stream the corpus past them.

A *window* is `min_length` tokens in a row, or the whole of a shorter text. Its *key* is the first
place in the texts at which it starts, and a *hit* is a place in the corpus that has it. Hits tell
which records match. Those are then measured together, so that no step visits every pair.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import IO, Any, NamedTuple, TypedDict

import numpy as np

from tallygram.records.batches import Batch
from tallygram.records.sources import Source, read
from tallygram.records.writing import RecordWriter, chosen
from tallygram.runtime.arrays import F64, I32, I64, Bool, Out, offsets_of
from tallygram.runtime.errors import LimitError, inform
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.threads import stream
from tallygram.scoring.shards import Shard
from tallygram.text.characters import IDEOGRAPHS
from tallygram.text.hashing import mix
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.punctuation import bare_words
from tallygram.text.spans import END, UNKNOWN, Spans

MAX_TOKENS = 100_000_000
_EXAMPLES = 3
_ODD = 0x2545F4914F6CDD1D  # A window's hash is a polynomial in this, of its ids.
_HEAD = 4  # The filter sees so many tokens of a short text, so that one pass serves many lengths.
_WORD = re.compile(rf"[{IDEOGRAPHS}]{{1,2}}|(?:[^\W{IDEOGRAPHS}]|\b['’]\b)+")
_Record = tuple[str, int, str]
"""A record's source's label, its number there, and its text. A NamedTuple is slower to make."""


class _Index(NamedTuple):
    """Text i, framed, is ids[offsets[i] : offsets[i + 1]]. `keys` is 0 where no window starts."""

    ids: I32
    offsets: I64
    min_length: int
    keys: I32
    slots: I32  # A hash table of the keys.
    bloom: I64  # A Bloom filter, which fits in the cache and rules out most places at once.


class _Hits(NamedTuple):
    """Hits as a sequence of symbols, with 0 between their runs, and its suffix automaton."""

    sequence: I64
    symbols: I32  # By key.
    records: I64  # Symbol s is in records[offsets[s] : offsets[s + 1]].
    offsets: I64
    firsts: I64  # Beside each of those records, its first hit of that symbol.
    labels: I64  # The automaton's edges are the slots of a hash table, from 1.
    targets: I32
    siblings: I32  # The next edge of the same state.
    edges: I32  # Each state's first edge.
    lengths: I32
    links: I32


class _Places(NamedTuple):
    """Some hits: the record that each is in, its place there, and its key."""

    records: I64
    places: I64
    keys: I64


class _Figures(NamedTuple):
    """What has been found so far. All but `covered` have an entry for each text."""

    covered: Bool  # Whether each of the index's ids lies in a match.
    best: I64  # The longest match, as `length << 32 | start`.
    documents: I64  # How many records match.
    examples: defaultdict[int, list[_Record]]


class _Scan(TypedDict):
    """The figures of some sources as JSON values, so that a receipt can keep them."""

    found: list[tuple[int, int, int, list[_Record]]]  # A text's number, and its three figures.
    covered: list[list[int]]  # Where each run of covered ids starts and stops.
    read: int
    removed: int


class Search:
    """Some texts, ready to be looked for. It pickles."""

    def __init__(self, batches: Iterable[Batch], preparation: Preparation, min_length: int) -> None:
        self._preparation, self._lexicon, self.texts = preparation, Lexicon(), list[str]()
        ids, sizes = bytearray(), list[int]()
        for batch in batches:
            self.texts += batch.exact_texts()
            ids += self._lexicon.add(tokens := self._split(batch)).data
            sizes += np.diff(tokens.lines).tolist()
            if len(ids) // 4 - 2 * len(sizes) > MAX_TOKENS:
                raise LimitError(f"the texts have over {MAX_TOKENS:,} tokens; give fewer at a time")
        offsets = offsets_of(np.array(sizes))
        self._sizes = size = np.maximum(np.diff(offsets) - 2, 0)
        self._widths = np.flatnonzero(np.bincount(size[size > 0].clip(0, min_length)))
        keys, slots = (np.zeros(n * offsets[-1], np.int32) for n in (1, 2))
        bloom = np.zeros(len(keys) // 4 + 512, np.int64)
        self._index = _Index(np.frombuffer(ids, np.int32), offsets, min_length, keys, slots, bloom)
        _enter(self._index)
        short = np.flatnonzero((size > 0) & (size < min_length))
        # A text of only a word or two is reported, but spares the records that it matches.
        self._brief = [i for i in short if size[i] <= 2 or _WORD.subn("", self.texts[i], 3)[1] < 3]
        self._spares = np.zeros(len(keys), np.bool_)  # By key.
        self._spares[keys[offsets[self._brief] + 1]] = True

    def scan(self, sources: dict[str, Source], threads: int, writer: RecordWriter | None) -> _Scan:
        """Read some sources, given by their labels. Give `writer` the records that are kept."""
        figures, seen, removed = self._no_figures(), Counter[str](), 0
        held, parts, size = list[_Record](), list[_Places](), 0  # Those still to be measured.
        tasks = ((file, batch) for file in sources for batch in read([sources[file]], "Searching"))
        for file, batch, removes, hits in stream(self._hits, tasks, threads):
            if writer:
                writer.write(chosen(batch, ~removes))
            if len(matching := np.flatnonzero(np.bincount(hits.records))):
                texts, first = batch.exact_texts(), seen[file]
                parts.append(hits._replace(records=matching.searchsorted(hits.records) + len(held)))
                held += [(file, first + i, texts[i]) for i in matching.tolist()]
                size += 64 * len(hits.keys) + sum([len(x) for _, _, x in held[-len(matching) :]])
            seen[file], removed = seen[file] + len(removes), removed + int(removes.sum())
            if size > 4 * len(figures.covered):  # So much is worth a pass over the texts.
                self._measure(held, parts, figures)
                held, parts, size = [], [], 0
        if held:
            self._measure(held, parts, figures)
        covered, best, documents, examples = figures
        found = [(i, int(best[i]), int(documents[i]), shown) for i, shown in examples.items()]
        runs = np.flatnonzero(np.diff(covered)).reshape(-1, 2) + 1
        return _Scan(found=found, covered=runs.tolist(), read=seen.total(), removed=removed)

    def scan_shard(self, shard: Shard, file: IO[bytes] | None, label: str) -> _Scan:
        """Scan one file for `shards.py`. Write the records that it keeps, unless `file` is None."""
        if file is None:
            return self.scan({label: shard.source}, shard.workers.threads, None)
        with RecordWriter(file, shard.source.reading.encoding, None) as writer:
            return self.scan({label: shard.source}, shard.workers.threads, writer)

    def columns(self, scans: Iterable[_Scan], names: dict[str, Any], verb: str) -> dict[str, Any]:
        """Add up some scans, and log a summary. `names` has each source's label, in order."""
        covered, best, documents, examples = self._no_figures()
        order, seen, removed = {file: number for number, file in enumerate(names)}, 0, 0
        for scan in scans:
            seen, removed = seen + scan["read"], removed + scan["removed"]
            for start, stop in scan["covered"]:
                covered[start:stop] = True
            for i, run, count, shown in scan["found"]:
                best[i], documents[i] = max(best[i], run), documents[i] + count
                examples[i] = sorted(examples[i] + shown, key=lambda x: order[x[0]])[:_EXAMPLES]
        found, total, brief = len(examples), len(best), int(np.count_nonzero(best[self._brief]))
        aside = f"; {brief:,} text(s) of only a word or two were found, and remove nothing"
        inform(
            f"found {found:,} of {total:,} texts ({found / max(total, 1):.1%}); {verb} {removed:,} "
            f"of {seen:,} records ({removed / max(seen, 1):.1%}){aside if brief else ''}"
        )
        (longest, starts), matches = np.divmod(best, 1 << 32), np.full(total, "", object)
        for some in np.array_split(np.flatnonzero(best), found // 1000 + 1):
            runs = np.arange(len(some)), starts[some], longest[some]
            matches[some] = self._excerpts([self.texts[i] for i in some], *runs)
        shared = np.diff(np.searchsorted(np.flatnonzero(covered), self._index.offsets))
        listed = [
            [{"file": names[f], "record": r, "text": t} for f, r, t in examples.get(i, ())]
            for i in range(total)
        ]
        return {
            "text": self.texts, "tokens": self._sizes, "longest": longest,
            "share": shared / self._sizes.clip(1), "documents": documents, "match": [*matches],
            "examples": listed,
        }  # fmt: skip

    def _no_figures(self) -> _Figures:
        best, documents = np.zeros((2, len(self.texts)), np.int64)
        return _Figures(np.zeros_like(self._spares), best, documents, defaultdict(list))

    def _split(self, batch: Batch) -> Spans:
        """Return a line of tokens for each record: its subwords, or its bare words in one case."""
        text, prepare = self._preparation.unwrapped(batch).text, self._preparation.split
        if self._preparation.tokenizer is not None:
            return prepare(text)
        folded = (text[i : i + 500].casefold() for i in range(0, len(text), 500))  # ASCII is quick.
        return bare_words(text.encode() if text.isascii() else bytes(prepare("".join(folded)).data))

    def _excerpts(self, texts: list[str], records: I64, firsts: I64, sizes: I64) -> list[str]:
        """Return the text of some runs of tokens. Folding case neither parts nor joins words."""
        if (how := self._preparation).tokenizer is not None:
            pieces = [how.tokens(text.strip()) for text in how.unwrapped(Batch.of(texts)).texts()]
            runs = zip(records, firsts - 1, firsts - 1 + sizes, strict=True)
            return [how.join(pieces[record][first:stop]) for record, first, stop in runs]
        words = bare_words("".join(text.replace("\n", " ") + "\n" for text in texts).encode())
        data, firsts = "\n".join(texts).encode(), words.lines[records] + firsts
        starts, stops = words.starts[firsts], (words.starts + words.lengths)[firsts + sizes - 1]
        return [data[start:stop].decode() for start, stop in zip(starts, stops, strict=True)]

    def _hits(self, task: tuple[str, Batch]) -> tuple[str, Batch, Bool, _Places]:
        """Return a label and its batch, with which records to remove, and the hits."""
        ids, widths = self._lexicon.find(tokens := self._split(task[1])), self._widths
        ids[ids <= UNKNOWN] = -1  # Boundaries and unknown tokens match nothing.
        heads = np.where(widths < self._index.min_length, widths.clip(0, _HEAD), widths)
        found, count = np.empty(len(ids) * len(heads), np.int64), 0
        for head in set(heads.tolist()):
            count = _find(self._index, ids, head, widths[heads == head], found, count)
        places, keys = found[:count] >> 32, found[:count] & 0xFFFFFFFF
        records = np.searchsorted(tokens.lines, places, "right") - 1
        removes = np.bincount(records[~self._spares[keys]], minlength=len(tokens.lines) - 1) > 0
        return *task, removes, _Places(records, places - tokens.lines[records], keys)

    def _measure(self, held: list[_Record], parts: list[_Places], figures: _Figures) -> None:
        """Add some matching records to the figures. In `parts`, a record is an index of `held`."""
        covered, best, documents, examples = figures
        records, places, keys = map(np.concatenate, zip(*parts, strict=True))
        symbols = np.zeros(len(covered), np.int32)
        symbols[keys] = np.arange(len(keys)) + 1
        # Put a 0 around each run of hits that follow one another in a record.
        breaks = np.flatnonzero(np.diff(records << 32 | places, prepend=-1, append=-1) != 1)
        keys, places, records = (np.insert(x, breaks, 0) for x in (keys, places, records))
        sequence, room = symbols[keys].astype(np.int64), 4 * len(keys)
        firsts = np.unique(sequence << 32 | records, return_index=True)[1][1:]
        offsets, labels = offsets_of(np.bincount(sequence[firsts])), np.zeros(room, np.int64)
        tables = np.zeros((5, room), np.int32)
        _build(hits := _Hits(sequence, symbols, records[firsts], offsets, firsts, labels, *tables))
        weights, shown = np.zeros(len(best)), documents.clip(0, _EXAMPLES)
        _match(self._index, hits, covered, best, weights)
        order = np.flatnonzero(weights)[np.argsort(weights[weights > 0])]
        _count(self._index, hits, order, np.zeros(2 * len(keys), np.int64), documents)
        owners = np.repeat(np.arange(len(best)), documents.clip(0, _EXAMPLES) - shown)
        at, sizes = np.zeros((2, len(owners)), np.int64)
        _find_examples(self._index, hits, owners, at, sizes)
        needed, which = np.unique(records[at], return_inverse=True)
        excerpts = self._excerpts([held[i][2] for i in needed], which, places[at], sizes)
        for i, record, text in zip(owners.tolist(), records[at], excerpts, strict=True):
            label, number, _ = held[record]
            examples[i].append((label, number, text))


@inline
def _hash(ids: I32, at: int, width: int) -> int:
    """Hash ids[at:][:width], in a way that `_find` can roll on by one token."""
    hashed = 0
    for token in ids[at : at + width]:
        hashed = (hashed + token) * _ODD
    return hashed


@inline
def _in_bloom(index: _Index, hashed: int) -> tuple[int, int]:
    """Return the word of the filter that stands for a hash, and three bits of it."""
    word = (hashed >> 32 & 0xFFFFFFFF) * len(index.bloom) >> 32
    return word, 1 << (hashed >> 26 & 63) | 1 << (hashed >> 20 & 63) | 1 << (hashed >> 14 & 63)


@inline
def _slot(index: _Index, ids: I32, at: int, width: int) -> int:
    """Return the slot that holds the key of ids[at:][:width], or the empty one where it belongs."""
    slot = (_hash(ids, at, width) >> 32 & 0xFFFFFFFF) * len(index.slots) >> 32
    while index.slots[slot]:
        key, same = index.slots[slot], 0
        while same < width and index.ids[key + same] == ids[at + same]:
            same += 1
        if same == width and (width == index.min_length or index.ids[key + same] == END):
            break
        slot = (slot + 1) % len(index.slots)
    return slot


@kernel
def _enter(index: Out[_Index]) -> None:
    """Enter each window of each text: fill in `keys`, `slots` and `bloom`, which begin as zeros."""
    ids, offsets, min_length, keys, slots, bloom = index
    for text in range(len(offsets) - 1):
        start, stop = offsets[text] + 1, offsets[text + 1] - 1
        width = max(min(stop - start, min_length), 1)
        head = width if width == min_length else min(width, _HEAD)
        for at in range(start, stop - width + 1):
            slot = _slot(index, ids, at, width)
            keys[at] = slots[slot] = slots[slot] if slots[slot] else at
            word, bits = _in_bloom(index, _hash(ids, at, head))
            bloom[word] |= bits


@kernel
def _find(index: _Index, ids: I32, head: int, widths: I64, found: Out[I64], count: int) -> int:
    """Roll a hash of `head` tokens past the filter. Add each hit as `place << 32 | key`."""
    hashed, power = _hash(ids, 0, head), 1
    for _ in range(head):  # In Numba 0.62, ** rounds a large integer as a float.
        power *= _ODD
    for at, last in enumerate(ids[head:]):
        word, bits = _in_bloom(index, hashed)
        if index.bloom[np.uint32(word)] & bits == bits:
            for width in widths:
                key = index.slots[_slot(index, ids, at, width)] if at + width < len(ids) else 0
                if key and width < index.min_length:  # "a a" need not be hit twice in "a a a".
                    key *= key != index.slots[_slot(index, ids, at - 1, width)]
                found[count], count = at << 32 | key, count + (key > 0)
        hashed = (hashed + last - ids[np.uint32(at)] * power) * _ODD
    return count


@inline
def _edge(hits: _Hits, state: int, symbol: int, target: int) -> int:
    """Return the slot of an edge. If it is empty, and `target` is not 0, add the edge."""
    label, last = state << 32 | symbol, len(hits.labels) - 1
    slot = 1 + ((mix(0, label) & 0x7FFFFFFF) * last >> 31)
    while hits.targets[slot] and hits.labels[slot] != label:
        slot = slot + 1 if slot < last else 1
    if target and not hits.targets[slot]:
        hits.labels[slot], hits.targets[slot] = label, target
        hits.siblings[slot], hits.edges[state] = hits.edges[state], slot
    return slot


@kernel
def _build(hits: Out[_Hits]) -> None:
    """Build the automaton, as in Blumer et al. (1985). State i is the first i symbols."""
    labels, targets, siblings, edges, lengths, links = hits[5:]
    copy, links[0] = len(hits.sequence), -1
    for new, symbol in enumerate(hits.sequence, 1):
        state, lengths[new] = new - 1, new
        while state >= 0 and targets[_edge(hits, state, symbol, new)] == new:
            state = links[state]
        links[new] = old = targets[_edge(hits, state, symbol, 0)] if state >= 0 else 0
        if old and lengths[old] > lengths[state] + 1:  # Its shorter runs move to a copy of it.
            copy, edge = copy + 1, edges[old]
            lengths[copy], links[copy] = lengths[state] + 1, links[old]
            links[old] = links[new] = copy
            while edge:
                _edge(hits, copy, labels[edge] & 0xFFFFFFFF, targets[edge])
                edge = siblings[edge]
            while state >= 0 and targets[_edge(hits, state, symbol, 0)] == old:
                targets[_edge(hits, state, symbol, 0)], state = copy, links[state]


@kernel
def _match(
    index: _Index, hits: Out[_Hits], covered: Out[Bool], best: Out[I64], weights: Out[F64]
) -> None:
    """Run each text through the automaton, to update `covered` and `best` of the `_Figures`.

    Each text that matches gets a weight. Those that share their commonest symbols get close ones,
    so that `_count` can take them one after another.
    """
    for text, start in enumerate(index.offsets[:-1]):
        keys = index.keys[start : index.offsets[text + 1]]
        width, state, run = min(len(keys) - 2, index.min_length), 0, 0
        for at, key in enumerate(keys):
            symbol = hits.symbols[key]
            if not symbol:
                state = run = 0
                continue
            while not hits.targets[_edge(hits, state, symbol, 0)]:
                state, run = hits.links[state], hits.lengths[hits.links[state]]
            state, run = hits.targets[_edge(hits, state, symbol, 0)], run + 1
            covered[start + at : start + at + width] = True
            best[text] = max(best[text], run + width - 1 << 32 | at + 1 - run)
            records = float(hits.offsets[symbol + 1] - hits.offsets[symbol])
            weights[text] += records**3 * (1 + mix(0, symbol) / 2.0**64)


@kernel
def _count(index: _Index, hits: _Hits, texts: I64, zeros: Out[I64], documents: Out[I64]) -> None:
    """Count each text's records: take up its symbols, then let go of those of the text before.

    So the records of a passage that a thousand texts in a row share are visited only twice.
    """
    total, uses, held = 0, zeros[::2], zeros[1::2]  # By symbol, and by record.
    for i in range(len(texts)):
        for step in range(1, -2 if i else 0, -2):
            text = texts[i - (step < 0)]
            for key in index.keys[index.offsets[text] : index.offsets[text + 1]]:
                symbol = hits.symbols[key]
                uses[symbol] += step
                if uses[symbol] == (step > 0):
                    for record in hits.records[hits.offsets[symbol] : hits.offsets[symbol + 1]]:
                        held[record] += step
                        total += step * (held[record] == (step > 0))
        documents[texts[i]] += total


@kernel
def _find_examples(index: _Index, hits: _Hits, texts: I64, hit: Out[I64], size: Out[I64]) -> None:
    """Each time that a text is listed, find its first match in the next record that has one."""
    record = -1
    for i, text in enumerate(texts):
        keys = index.keys[index.offsets[text] : index.offsets[text + 1]]
        after, record, at = record if i and text == texts[i - 1] else -1, 1 << 32, 0
        for place, key in enumerate(keys):
            first, stop = hits.offsets[hits.symbols[key] :][:2]
            for entry in range(first, min(first + _EXAMPLES, stop)):
                if after < hits.records[entry] < record:
                    record, at, hit[i] = hits.records[entry], place, hits.firsts[entry]
        while 0 < hits.sequence[hit[i] + size[i]] == hits.symbols[keys[at + size[i]]]:
            size[i] += 1
        size[i] += min(len(keys) - 2, index.min_length) - 1
