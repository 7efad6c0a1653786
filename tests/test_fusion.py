"""Adapting Whisper, with the real whisper-tiny. It is downloaded the first time."""

import io
import shutil
import subprocess
import sys
import wave

import numpy as np
import pytest
from conftest import require
from scipy.signal import resample_poly

import tallygram as tg
from tallygram import fusion

# Not `peer`: CI has these in one environment only. There, skipping the whole file is a failure.
torch = pytest.importorskip("torch", reason="needs torch and transformers")
transformers = pytest.importorskip("transformers", reason="needs torch and transformers")

NAME, RATE = "openai/whisper-tiny", 16_000
MANUAL = [
    "Run autovacuum on the tablespace every night.",
    "The tablespace holds every tuple of the table.",
    "A superuser can run autovacuum by hand.",
    "Only a superuser can drop the tablespace.",
    "Each tuple is cleaned by autovacuum in the end.",
]
SAID = "Each tuple is cleaned by autovacuum."


@pytest.fixture(scope="module")
def processor():
    return transformers.WhisperProcessor.from_pretrained(NAME)


@pytest.fixture(scope="module")
def tokenizer(processor):
    return processor.tokenizer


@pytest.fixture(scope="module")
def whisper():
    return transformers.WhisperForConditionalGeneration.from_pretrained(NAME)


@pytest.fixture(scope="module")
def domain(tokenizer):
    return fusion.adapt(MANUAL, tokenizer)


@pytest.fixture(scope="module")
def ids(tokenizer):
    """Return a batch of one row: the ids of a text, in which special tokens are written out."""
    return lambda text: torch.tensor([tokenizer.encode(text, add_special_tokens=False)])


def spoken(text):
    require(shutil.which("espeak-ng"), "needs espeak-ng")
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
        audio = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return resample_poly(audio / 32768, RATE, file.getframerate()).astype(np.float32)


def flat(rows=1, size=51_865):
    return torch.zeros(rows, size)


START = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
TIMED = "<|startoftranscript|><|en|><|transcribe|><|0.00|>"


def test_importing_brings_no_pytorch():
    code = "import sys, tallygram.fusion; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_prompt_lists_the_domains_own_words(domain):
    assert set(domain.prompt.rstrip(".").split(", ")) == {
        "autovacuum", "tablespace", "superuser", "tuple",
    }  # fmt: skip


def test_prose_and_lines_give_one_domain(domain, tokenizer, write):
    prose = fusion.adapt(write("manual.txt", " ".join(MANUAL) + "\r\n", "utf-8-sig"), tokenizer)
    assert prose.prompt == domain.prompt
    assert prose.model.score(SAID) == domain.model.score(SAID)


def test_a_domain_is_saved_with_its_prompt(domain, tokenizer, ids, tmp_path):
    domain.save(tmp_path / "manual.tally")
    loaded = fusion.load(tmp_path / "manual.tally", tokenizer)
    assert loaded.prompt == domain.prompt
    context = ids(START + " Run auto")
    assert loaded.logits_processor()(context, flat()).equal(
        domain.logits_processor()(context, flat())
    )
    loaded.prompt = ""
    assert "prompt_ids" not in loaded.options()
    with pytest.raises(tg.UsageError, match="cannot keep the prompt"):
        domain.save(tmp_path / "manual.arpa")


@pytest.mark.parametrize("text", [" Run", " Run auto", " Zebras run", " Run autovacuum by hand."])
def test_scores_follow_the_formula(text, domain, tokenizer, ids):
    size = tokenizer.eos_token_id
    after, opening = np.exp(domain.model.next_log_probs([text, ""], columns="tokenizer"))
    ranks = np.maximum(np.arange(size) - 256, 0) + 60
    expected = np.log(after[:size] + after[-1] * opening[:size]) + 0.75 * np.log(ranks) - 5
    fused = domain.logits_processor(weight=0.2)(ids(START + text), flat())[0]
    np.testing.assert_allclose(fused[:size], 0.2 * expected.clip(-5, 0), atol=1e-5)
    np.testing.assert_allclose(fused[size:], -0.2 * 5 * np.log(2), rtol=1e-6)


def test_the_prompt_time_stamps_and_other_rows_change_nothing(domain, ids):
    fuse = domain.logits_processor()
    for text in "", " Run":
        prompted = f"<|startofprev|> Only a{TIMED}{text}"
        assert fuse(ids(prompted), flat()).equal(fuse(ids(START + text), flat()))
    rows = [ids(START + text) for text in (" Only a", " on the", " Only a")]
    assert fuse(torch.cat(rows), flat(3)).equal(torch.cat([fuse(row, flat()) for row in rows]))


@pytest.mark.parametrize("start", [START, TIMED])
def test_the_first_token_of_a_window_is_whispers_choice(start, domain, ids):
    scores, (fragment, sentence) = flat() - 9, ids(" must Run")[0].tolist()
    scores[0, fragment], scores[0, sentence] = -1, -1.5
    fused = domain.logits_processor()(ids(start), scores)[0]
    assert (fused[fragment], fused[sentence]) == (-1, -2.5)


@pytest.mark.parametrize(
    ("prompt", "given"),
    [
        ("Zod.", "<|0.00|> Zod.<|5.66|>"),
        ("a b c d e f g h i.", "<|0.00|> a b c d e f g<|5.66|><|5.66|> h i.<|11.22|>"),
    ],
)
def test_the_prompt_is_given_with_time_stamps(prompt, given, domain, tokenizer, ids):
    options = fusion.Domain(domain.model, tokenizer, prompt).options()
    assert options["prompt_ids"].equal(ids("<|startofprev|>" + given)[0])


def test_no_word_of_a_long_prompt_is_lost(domain, tokenizer):
    options = fusion.Domain(domain.model, tokenizer, "word " * 41).options()
    assert options["prompt_ids"].tolist().count(tokenizer.convert_tokens_to_ids("Ġword")) == 41


def test_a_token_that_repeats_three_tokens_gets_the_floor(domain, ids):
    # Both rows end in the same four tokens, but only the first has had "Only a super" before.
    texts = " Only a super user can run. Only a", " Only one super user can run. Only a"
    rows = torch.cat([ids(START + text) for text in texts])
    again, fresh = domain.logits_processor(weight=1)(rows, flat(2))
    (token,) = ids(" super")[0].tolist()
    assert again[token] == -5 and fresh[token] > -1
    assert (again != fresh).sum() == 1


@pytest.mark.parametrize(("stops", "cost"), [(3, 5), (5, 5), (8, 10), (14, 20)])
def test_a_long_loop_costs_more_each_time(stops, cost, domain, ids):
    (stop,) = ids(" .")[0].tolist()
    assert domain.logits_processor(weight=1)(ids(START + " ." * stops), flat())[0, stop] == -cost


def test_stopping_costs_as_much_as_whisper_doubts_it(domain, tokenizer, ids):
    scores, end, context = flat(3), tokenizer.eos_token_id, ids(START + " Run").repeat(3, 1)
    scores[:, end] = torch.tensor([20, -np.log(3), -np.inf])  # Sure; one chance in four; barred.
    scores[2, :end] = -np.inf  # As when a time stamp is due.
    fused = domain.logits_processor(weight=1)(context, scores)
    assert fused[:, end].tolist() == pytest.approx([20, -np.log(3) - 5 * np.log(4), -np.inf])
    assert not fused[2, end + 1 :].any()
    assert domain.logits_processor(weight=0)(context, scores).equal(scores)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_scores_keep_their_type_and_are_not_overwritten(dtype, domain, ids):
    scores = flat().to(dtype)
    scores[0, 7] = -np.inf  # Whisper has forbidden this token.
    given = scores.clone()
    fused = domain.logits_processor()(ids(START), scores)
    assert (fused.dtype, fused[0, 7]) == (dtype, -np.inf)
    assert scores.equal(given)


def test_scores_keep_their_device(domain, ids):
    assert domain.logits_processor()(ids(START), flat().to("meta")).is_meta
    assert domain.options(device="meta")["prompt_ids"].is_meta


def test_another_tokenizer_is_refused(domain, tokenizer, ids, tmp_path):
    tg.train(MANUAL, unit="word").save(tmp_path / "words.tally")
    other = tokenizer.backend_tokenizer.to_str().replace('"Ġthe":264', '"Ġthe":257')
    (tmp_path / "other.json").write_text(other.replace('"Ġa":257', '"Ġa":264'), "utf-8")
    tg.train(MANUAL, tokenizer=tmp_path / "other.json").save(tmp_path / "other.tally")
    for name in "words.tally", "other.tally":
        with pytest.raises(tg.DataError, match="not made with this tokenizer"):
            fusion.load(tmp_path / name, tokenizer)
    for size in 51_864, 32_000:  # An English-only Whisper, and no Whisper at all.
        with pytest.raises(tg.DataError, match="not that of this model"):
            domain.logits_processor()(ids(START), flat(size=size))
    assert domain.logits_processor()(ids(START), flat(size=51_866)).any()  # large-v3


def test_wrong_arguments_are_refused(domain, processor):
    with pytest.raises(tg.UsageError, match="give Whisper's tokenizer"):
        fusion.adapt(MANUAL, processor)
    for weight in -1, np.nan, "0.3":
        with pytest.raises(tg.UsageError, match="weight must be"):
            domain.options(weight=weight)


def test_whisper_learns_the_words_and_invents_none_in_silence(whisper, processor, domain):
    def transcribe(*clips, **options):
        features = processor(list(clips), sampling_rate=RATE, return_tensors="pt").input_features
        found = whisper.generate(features, language="en", max_new_tokens=30, **options)
        return [text.lower() for text in processor.batch_decode(found, skip_special_tokens=True)]

    (alone,) = transcribe(spoken(SAID))
    (unprompted,) = transcribe(spoken(SAID), logits_processor=[domain.logits_processor(weight=1)])
    assert "autovacuum" not in alone
    assert domain.model.evaluate([unprompted]).loss < domain.model.evaluate([alone]).loss
    heard, silence = transcribe(spoken(SAID), np.zeros(RATE, np.float32), **domain.options())
    assert heard.endswith("is cleaned by autovacuum.")
    assert silence.strip() in (".", "you")  # Whisper must write something. Alone, it hears "you".


def test_the_pipeline_takes_long_audio_with_time_stamps_and_no_beams(whisper, processor, domain):
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    pipeline = transformers.pipeline("automatic-speech-recognition", whisper, device="cpu", **parts)
    audio = np.zeros(36 * RATE, np.float32)
    for second, clip in (0, spoken(SAID)), (31, spoken(MANUAL[3])):
        audio[second * RATE :][: len(clip)] = clip
    options = domain.options() | {"language": "en", "num_beams": 1, "max_new_tokens": 30}
    chunks = pipeline(audio, return_timestamps=True, generate_kwargs=options)["chunks"]
    first, second = (chunk["text"].lower() for chunk in chunks)
    assert first.endswith("by autovacuum.") and second.startswith(" only a superuser can drop")
    assert chunks[0]["timestamp"][0] < 1 and chunks[1]["timestamp"][1] > 31
