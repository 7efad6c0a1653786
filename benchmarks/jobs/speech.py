"""Whisper with and without a domain's text, on synthetic speech. docs/speech.md has the method.

It needs torch, transformers and piper-tts, and Debian's espeak-ng. Texts, audio and transcripts
are kept in the cache's `speech` folder. Delete `speech/transcripts` after changing the library.
"""

import copy
import difflib
import functools
import html
import importlib.util
import io
import json
import random
import re
import subprocess
import tempfile
import time
import wave
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bench import Bench, MissingInputError, Rows, first_tokens, job
from corpora import BLANK_LINE, CACHE, HTML_TAG, real_package, unpack
from report import Row, at_most, beside, verdict

from tallygram import fusion

FOLDER = CACHE / "speech"
RATE = 16_000
SIZES = "tiny", "base"
WORDS = 1500  # Spoken in each domain.
MOST_TOKENS = 80  # In a transcript. Only a loop reaches this.
SAYINGS = "education", "food", "people", "sports", "wisdom", "work"
VOICES = "ljspeech", "john"
ENGLISH = re.compile(r" (?:the|and|to|is|of) ")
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
        yield [paragraph for paragraph in page if not ENGLISH.search(paragraph)]


def bible(folder: Path) -> Iterator[list[str]]:
    """The King James Bible, in which a page is a chapter."""
    unpack(folder, "bible-kjv", "bible-kjv-text")
    command = [folder / "usr/bin/bible", "-p", folder / "usr/lib", "-f", "gen1:1-rev22:21"]
    verses = subprocess.check_output(command, text=True).splitlines()
    for _, chapter in groupby(verses, lambda verse: verse.partition(":")[0]):
        yield [verse.partition(" ")[2] for verse in chapter]


PAGES = {"postgresql": postgresql, "git": git, "bible": bible, "debian-es": debian_es}
LANGUAGES = {"debian-es": "es"}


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
    """Return sentences from outside every domain: a novel's and everyday sayings, in turn."""

    def sayings() -> list[str]:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            unpack(Path(folder), "fortunes")
            files = (Path(folder, "usr/share/games/fortunes", name) for name in SAYINGS)
            return speakable([x for file in files for x in file.read_text("utf-8").split("\n%\n")])

    story = novel.read_text("utf-8-sig").partition("THE END")[0]
    pairs = list(
        zip(speakable(BLANK_LINE.split(story)), kept("texts/sayings", sayings), strict=False)
    )
    return {"tune": [*chain(*pairs[::2])], "test": [*chain(*pairs[1::2])]}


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
    from scipy.signal import resample_poly

    number = xxhash.xxh64_intdigest(sentence.encode())
    if not (path := FOLDER / f"audio/{number:x}.npy").exists():
        if language == "en":
            chunks = list(piper_voice(VOICES[number % len(VOICES)]).synthesize(sentence))
            rate = chunks[0].sample_rate
            audio = np.concatenate([chunk.audio_float_array for chunk in chunks])
        else:
            command = ["espeak-ng", "-v", language, "-s", "150", "--stdout", sentence]
            with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
                rate = file.getframerate()
                audio = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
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


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text.lower())


class Tally(NamedTuple):
    errors: int
    cut_short: int
    """Transcripts that best match their sentence with its last three words or more left off."""
    overlong: int
    """Transcripts with at least four more words than were said."""


def tally(sentences: list[str], transcripts: list[str]) -> Tally:
    errors = cut_short = overlong = 0
    for said, heard in zip(map(words, sentences), map(words, transcripts), strict=True):
        row = edits(said, heard)
        errors += row[-1]
        cut_short += min(row[:-3], default=np.inf) < min(row[-3:])
        overlong += len(heard) >= len(said) + 4
    return Tally(errors, cut_short, overlong)


@functools.cache
def whisper(size: str):
    """Return the model and its processor. The encoder's last output is kept for the next run."""
    import torch
    import transformers

    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(f"openai/whisper-{size}")
    encode, last = model.get_encoder().forward, {}

    @functools.wraps(encode)
    def encode_once(input_features, **options):
        if not (last and torch.equal(input_features, last["features"])):
            last.update(features=input_features, output=encode(input_features, **options))
        return copy.copy(last["output"])  # Beam search changes it.

    model.get_encoder().forward = encode_once
    return model, transformers.WhisperProcessor.from_pretrained(f"openai/whisper-{size}")


@functools.cache
def adapted(domain: str) -> fusion.Domain:
    """Every multilingual Whisper has the same text tokens, so one domain serves both sizes."""
    return fusion.adapt(texts(domain)["train"], whisper("tiny")[1].tokenizer, threads=1)


def transcribe(size: str, audio: np.ndarray, language: str, **options) -> str:
    model, processor = whisper(size)
    is_long = len(audio) > 30 * RATE
    inputs = processor(audio, sampling_rate=RATE, return_tensors="pt", truncation=not is_long)
    options |= {"return_timestamps": True} if is_long else {"max_new_tokens": MOST_TOKENS}
    ids = model.generate(inputs.input_features, language=language, **options)
    return processor.decode(ids[0], skip_special_tokens=True)


def transcripts(size: str, clips: Iterable[np.ndarray], language: str, *domains: str) -> list:
    """Return the clips' transcripts by Whisper alone, and then those with each domain."""
    import xxhash

    def transcript(audio: np.ndarray, domain: str) -> str:
        def make() -> str:
            options = adapted(domain).options() if domain != "alone" else {"num_beams": 4}
            return transcribe(size, audio, language, **options)

        return kept(f"transcripts/{domain}/{size}-{language}-{xxhash.xxh64_hexdigest(audio)}", make)

    by_clip = [[transcript(audio, domain) for domain in ("alone", *domains)] for audio in clips]
    return [list(column) for column in zip(*by_clip, strict=True)]


def no_more(label: str, ours: int, alone: int) -> Row:
    return Row(label, str(ours), str(alone), target="no more", result=verdict(ours <= alone))


def wrong_passages(text: str, transcript: str) -> int:
    """Count the places where a transcript lacks or adds four words or more."""
    matcher = difflib.SequenceMatcher(None, words(text), words(transcript), autojunk=False)
    return sum(abs((b - a) - (d - c)) >= 4 for _, a, b, c, d in matcher.get_opcodes())


def compare(
    size: str, sentences: list[str], domain: str, *, is_inside: bool, is_long: bool = False
) -> Rows:
    """Transcribe a clip for each sentence, or one long recording with pauses between them."""
    language = LANGUAGES.get(domain, "en")
    sentences = list(first_tokens(reversed(sentences), WORDS))
    clips = [spoken(sentence, language) for sentence in sentences]
    if is_long:
        sentences = [" ".join(sentences)]
        clips = [np.concatenate([np.pad(clip, (0, RATE // 2)) for clip in clips])]
    heard = transcripts(size, clips, language, domain)
    alone, ours = (tally(sentences, column) for column in heard)
    said = sum(len(words(sentence)) for sentence in sentences)
    if is_inside:
        fewer = 1 - ours.errors / alone.errors
        judged = f"{fewer:.0%} fewer", "40% fewer", verdict(fewer >= 0.4)
    else:
        points = 100 * (ours.errors - alone.errors) / said
        judged = f"{points:+.1f} points", "at most 1 point more", verdict(points <= 1)
    figures = (f"{side.errors} ({side.errors / said:.1%})" for side in (ours, alone))
    label = f"{size}, {domain}, {'its own' if is_inside else 'other'} speech{', long' * is_long}"
    yield Row(f"{label}: errors in {said} words; Whisper alone", *figures, *judged)
    if is_long:
        alone, ours = (wrong_passages(*sentences, *column) for column in heard)
        yield no_more(f"{label}: passages lost or invented", ours, alone)
        return
    yield no_more(f"{label}: cut short, of {len(sentences)}", ours.cut_short, alone.cut_short)
    yield no_more(f"{label}: overlong, of {len(sentences)}", ours.overlong, alone.overlong)


def invented(size: str, domain: str) -> Rows:
    clips = no_speech(seed=1)
    heard = transcripts(size, clips, LANGUAGES.get(domain, "en"), domain)
    alone, ours = ([len(words(text)) for text in column] for column in heard)
    label = f"{size}, {domain}, {len(clips)} clips of silence and noise"
    yield no_more(f"{label}: clips with words", np.count_nonzero(ours), np.count_nonzero(alone))
    yield no_more(f"{label}: words", sum(ours), sum(alone))
    alone, ours = (sum(len(text.split()) > 20 for text in column) for column in heard)
    yield no_more(f"{label}: loops, of words or of full stops", ours, alone)


def require_whisper() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "piper"))):
        raise MissingInputError("needs torch, transformers and piper-tts")


@job(on_request=True)
def speech(bench: Bench) -> Rows:
    """Whisper's word errors with and without `fusion`. The first run is long."""
    require_whisper()
    others = other_sentences(bench.data("prose/alice.txt"))["test"]
    for size in SIZES:
        for domain in PAGES:
            yield from compare(size, texts(domain)["test"], domain, is_inside=True)
        yield from compare(size, others, "postgresql", is_inside=False)
        for domain in "postgresql", "bible":
            yield from invented(size, domain)
        for domain in "postgresql", "git":
            yield from compare(size, texts(domain)["test"], domain, is_inside=True, is_long=True)
        yield from compare(size, others, "postgresql", is_inside=False, is_long=True)


def clocked(function: Callable, times: list[tuple[float, float]]) -> Callable:
    """Wrap a function, so that each call adds the CPU clock at its start and end to the list."""

    @functools.wraps(function)
    def call(*arguments):
        start = time.process_time()
        result = function(*arguments)
        times.append((start, time.process_time()))
        return result

    return call


@job(on_request=True)
def speech_step(bench: Bench) -> Rows:
    """CPU time in the logits processor, over that in the rest of a step of search with 4 beams."""
    require_whisper()
    clips = [spoken(sentence, "en") for sentence in texts("postgresql")["test"][:10]]
    for size in SIZES:
        options, ours, rest = adapted("postgresql").options(), [], []
        (processor,) = options.pop("logits_processor")
        for audio in clips:
            times = []
            timed = [clocked(processor.__call__, times)]
            transcribe(size, audio, "en", logits_processor=timed, **options)
            # The first step is left out, since it also reads the prompt and the audio.
            for (_, last_end), (start, end) in pairwise(times):
                ours.append(end - start)
                rest.append(start - last_end)
        yield beside(
            f"{size}: the processor; the rest of a step", np.mean(ours), np.mean(rest), "s"
        )
        yield at_most(f"{size}: added to {len(ours)} steps", 100 * sum(ours) / sum(rest), 3, "%")
