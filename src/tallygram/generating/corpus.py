"""What a generator holds and saves: its text, its options, and what was chosen from them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tallygram.formats import container, native
from tallygram.generating.chats import Speakers, chat_in, exported_chat
from tallygram.generating.kinds import PROSE, Kind, entries_of, kind_of
from tallygram.generating.reading import Omissions, Passage, one_a_line, passages_of
from tallygram.records.sources import Source, describe
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.text.preparation import Preparation

_PREPARING = "unit", "lowercase", "tokenizer", "split", "language", "punctuation", "normalise"
_KEPT = *_PREPARING, "order", "max_overlap", "speaker"


class Corpus(NamedTuple):
    """A generator's file holds this as JSON, so a change to it is a change of format."""

    parts: list[tuple[float, list[Passage]]]
    """The text as it was read, each part with its share. Without `weights` there is one part."""
    entries: list[list[Passage]]
    """Each part, cut into the sequences to train on."""
    kind: Kind
    options: dict[str, Any]
    """Those that the user gave."""
    ready: Any = None
    """If it was saved: the model for a call with no rules, its lengths, and the source's hashes."""
    names: Sequence[int] = ()
    """The hashes of a chat's speakers' names, which are hidden in any text that is added."""

    def write(self, path: PathLike) -> None:
        """Write a corpus that is `ready`, as its model's file with three more arrays."""
        model, lengths, hashes = self.ready
        options = {name: value for name, value in self.options.items() if name != "tokenizer"}
        data = msgspec.json.encode(self._replace(options=options, ready=None), order="sorted")
        arrays = {"corpus": np.frombuffer(data, np.uint8), "lengths": lengths, "hashes": hashes}
        native.write_model(model, path, {"version": 6, "kind": "generator"}, arrays)

    @staticmethod
    def read(path: PathLike) -> "Corpus":
        """Read a `.tally` file that holds a generator."""
        file = native.File(path, "generator")
        try:
            corpus = msgspec.json.decode(file.array("corpus", np.uint8).data, type=Corpus)
        except msgspec.DecodeError as error:
            raise container.damaged(path) from error
        if tokenizer := file.preparation.tokenizer:
            corpus.options["tokenizer"] = tokenizer
        arrays = file.array("lengths", np.int32), file.array("hashes", np.int64)
        return corpus._replace(ready=(native.read_plain(file), *arrays))


def corpus_of(
    inputs: Sequence[Corpus | list[Source]], shares: Sequence[float] | None,
    given: dict[str, Any], omissions: Omissions,
) -> Corpus:  # fmt: skip
    """Put saved and new text together. The saved options hold, unless others are `given`."""
    saved = [each for each in inputs if isinstance(each, Corpus)]
    options = {name: value for each in saved for name, value in each.options.items()}
    options |= {name: given[name] for name in _KEPT if name in given}
    chats = [each for each in saved if any(p.is_chat for _, part in each.parts for p in part)]
    if "speaker" in given and any(c.options.get("speaker") != given["speaker"] for c in chats):
        raise UsageError(f"a generator keeps no speakers; give {OPTION.speaker} the chat itself")
    if len(inputs) == len(saved) == 1 and options == saved[0].options:
        return saved[0]
    names = {name for each in saved for name in each.names}
    speakers = Speakers(options.get("speaker", ()), omissions, names)
    corpora = [
        each.parts if isinstance(each, Corpus) else [(1.0, _read(each, options, speakers))]
        for each in inputs
    ]
    if not chats:  # Whoever a generator has learned from may have written nothing today.
        speakers.require_all()
    if shares or len(corpora) == 1:  # Rounded, so that two steps give the same shares as one.
        pairs = zip(shares or [1], corpora, strict=True)
        parts = [(float(f"{a * b:.9g}"), part) for a, each in pairs for b, part in each if a]
    elif all(len(each) == 1 for each in corpora):
        parts = [(1.0, [passage for each in corpora for passage in each[0][1]])]
    else:
        raise UsageError(f"the generator has {OPTION.weights}; give some for it and the rest")
    if any(passage.is_chat for _, part in parts for passage in part):
        parts = [(share, list(map(speakers.hide, part))) for share, part in parts]
    kind = kind_of([passage for _, part in parts for passage in part], options.get("split"))
    preparation = preparation_for(kind, options)
    entries = [[entries_of(each, kind, preparation, omissions) for each in p] for _, p in parts]
    if not all(any(passage.texts for passage in part) for part in entries):
        name = describe([s for each in inputs if isinstance(each, list) for s in each])
        no_sentence = f"no sentence that ends; try {OPTION.split('lines')}"
        what = no_sentence if kind.name == PROSE else "no text"
        raise DataError(f"{'one of ' * (len(parts) > 1)}{name} has {what}", code="no_text")
    return Corpus(parts, entries, kind, options, names=speakers.hashes())


def _read(sources: list[Source], options: Mapping[str, Any], speakers: Speakers) -> list[Passage]:
    """Return for each source the messages of a chat, the entries of a list, or else its text."""
    # The splitting is not yet chosen. The normalisation is needed now, to tell bad rows.
    as_lines = Preparation(normalisation=options.get("normalise", "nfc"))
    omissions, found = speakers.omissions, []
    for source in as_lines.records(sources):
        passages = [] if (chat := exported_chat(source)) else passages_of(source, omissions)
        if [passage.weight for passage in passages] == [1]:
            lines = list(filter(None, map(str.strip, "\n".join(passages[0].texts).split("\n"))))
            if "".join(lines[:1]).lower().startswith(("<!doctype html", "<html")):
                raise DataError(f"{describe([source])} is HTML; save or export it as text or JSON")
            if not (chat := chat_in(lines, omissions)) and options.get("split") in (None, "lines"):
                passages = [Passage(one_a_line(passages[0].texts, lines, omissions))]
        found += [speakers.messages_in(chat)] if chat else passages
    return found


def preparation_for(kind: Kind, given: Mapping[str, Any]) -> Preparation:
    """Return the preparation that suits the kind, and the options and rules `given`."""
    options = {name: given[name] for name in _PREPARING if name in given}
    options.setdefault("split", "sentences" if kind.name == PROSE else "lines")
    by_rule = "word" if given.get("punctuation") else "char" if "pattern" in given else None
    if options.setdefault("unit", by_rule or kind.unit) == "word":
        # Words read best with their marks attached, but then --contains cat would miss "cat,".
        is_searched = bool(given.get("suffix") or given.get("contains"))
        options.setdefault("punctuation", is_searched or not kind.is_spaced)
    return Preparation().with_options(options)
