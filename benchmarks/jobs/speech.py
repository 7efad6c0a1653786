"""Whisper with and without a domain's text, on synthetic speech. docs/speech.md has the method.

It needs torch, transformers and piper-tts, and Debian's espeak-ng. Texts, audio and transcripts
are kept in the cache's `speech` folder. Delete `speech/transcripts` after changing the library.
"""

import functools
import html
import io
import json
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bench import Bench, Rows, first_tokens, job
from corpora import BLANK_LINE, CACHE, HTML_TAG, real_package, unpack
from report import Row, at_most, beside, verdict

FOLDER = CACHE / "speech"
RATE = 16_000
VOICES = "ljspeech", "john"
SPEAKABLE = re.compile(r"[^\W\d_]+(?:,? [^\W\d_]+(?:['-][^\W\d_]+)?){7,24}[.?!]")
"""A sentence of 8 to 25 words, with no digits or symbols, which can be read in only one way."""


def html_pages(folder: Path, pattern: str) -> Iterator[list[str]]:
    for path in sorted(folder.glob(pattern)):
        if not path.is_symlink():
            page = path.read_text("utf-8")
            found = re.findall(r'(?s)<(?:p|div class="para")>(.*?)</(?:p|div)>', page)
            yield [html.unescape(HTML_TAG.sub("", paragraph)) for paragraph in found]


def postgresql(folder: Path) -> Iterator[list[str]]:
    unpack(folder, real_package("postgresql-doc"))
    return html_pages(folder, "usr/share/doc/*/html/*.html")


def git(folder: Path) -> Iterator[list[str]]:
    unpack(folder, "git-doc")
    return html_pages(folder, "usr/share/doc/git-doc/*.html")


def debian_es(folder: Path) -> Iterator[list[str]]:
    """The Debian Administrator's Handbook in Spanish, less the paragraphs left in English."""
    unpack(folder, "debian-handbook")
    for page in html_pages(folder, "usr/share/doc/*/html/es-ES/*.html"):
        yield [paragraph for paragraph in page if " the " not in paragraph]


def bible(folder: Path) -> Iterator[list[str]]:
    """The King James Bible, in which a page is a chapter."""
    unpack(folder, "bible-kjv", "bible-kjv-text")
    command = [folder / "usr/bin/bible", "-p", folder / "usr/lib", "-f", "gen1:1-rev22:21"]
    verses = subprocess.check_output(command, text=True).splitlines()
    for _, chapter in groupby(verses, lambda verse: verse.partition(":")[0]):
        yield [verse.partition(" ")[2] for verse in chapter]


PAGES = {"postgresql": postgresql, "git": git, "bible": bible, "debian-es": debian_es}


def kept(name: str, make: Callable[[], object]):
    """Return what `make` returns, which is stored as JSON the first time."""
    if not (path := FOLDER / f"{name}.json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def speakable(paragraphs: list[str], seen: str = "") -> list[str]:
    """Return the sentences that can be read aloud and are not in `seen`, shuffled."""
    sentences = {s for text in paragraphs for s in re.split(r"(?<=[.?!]) ", " ".join(text.split()))}
    found = sorted(s for s in sentences if SPEAKABLE.fullmatch(s) and s[0].isupper())
    random.Random(0).shuffle(found)
    return [sentence for sentence in found[:500] if sentence not in seen]


def texts(domain: str) -> dict[str, list[str]]:
    """Return paragraphs to `train` on, and sentences of other pages to `tune` and `test` on."""

    def make() -> dict[str, list[str]]:
        parts = {"train": [], "tune": [], "test": []}
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            for number, page in enumerate(PAGES[domain](Path(folder))):
                part = {3: "tune", 7: "test"}.get(number % 10, "train")
                parts[part] += [" ".join(paragraph.split()) for paragraph in page]
        seen = "\n".join(parts["train"])
        return parts | {part: speakable(parts[part], seen) for part in ("tune", "test")}

    return kept(f"texts/{domain}", make)


def other_sentences(novel: Path) -> dict[str, list[str]]:
    """Return sentences from outside every domain: those of a novel, less its licence."""
    story = novel.read_text("utf-8-sig").partition("THE END")[0]
    found = speakable(BLANK_LINE.split(story))
    return {"tune": found[::2], "test": found[1::2]}


@functools.cache
def piper_voice(name: str):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    path = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return PiperVoice(session, PiperConfig.from_dict(json.loads(Path(config).read_text())))


def spoken(sentence: str, language: str) -> np.ndarray:
    """Return a sentence's audio: in English by one of the Piper voices, or else by eSpeak NG."""
    import xxhash
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    number = xxhash.xxh64_intdigest(sentence.encode())
    if not (path := FOLDER / f"audio/{number:x}.npy").exists():
        if language == "en":
            chunks = list(piper_voice(VOICES[number % len(VOICES)]).synthesize(sentence))
            rate = chunks[0].sample_rate
            audio = np.concatenate([chunk.audio_float_array for chunk in chunks])
        else:
            command = ["espeak-ng", "-v", language, "-s", "150", "--stdout", sentence]
            rate, audio = wavfile.read(io.BytesIO(subprocess.check_output(command)))
            audio = audio / 32768
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, resample_poly(audio, RATE, rate).astype(np.float32))
    return np.load(path)


def no_speech(seed: int) -> list[np.ndarray]:
    """Return eight clips: silence, then hiss, rumble and hum, both quiet and loud, and clicks."""
    from scipy.signal import lfilter

    generator = np.random.default_rng(seed)
    hiss = generator.normal(size=(5 + seed) * RATE)
    rumble = lfilter([0.14], [1, -0.99], hiss)
    hum = np.sin(2 * np.pi * (100 + 20 * seed) * np.arange(len(hiss)) / RATE) + hiss / 20
    sounds = [sound * level for sound in (hiss, rumble, hum) for level in (0.003, 0.1)]
    return [clip.astype(np.float32) for clip in (0 * hiss, *sounds, 0.5 * (hiss > 3.5))]


def edits(said: list[str], heard: list[str]) -> list[int]:
    """Return the word errors of `heard` against each beginning of `said`, the whole being last."""
    row = list(range(len(said) + 1))
    for count, word in enumerate(heard, 1):
        above, row = row, [count]
        for at, wanted in enumerate(said):
            row.append(min(above[at] + (word != wanted), above[at + 1] + 1, row[at] + 1))
    return row
