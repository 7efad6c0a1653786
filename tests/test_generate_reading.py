"""How `generate` reads chats, plays and lists: what it learns from, and what it leaves out."""

import csv
import io
import json
import logging
import random
import textwrap
from itertools import cycle, product

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.generating.chats import chat_in
from tallygram.generating.reading import Omissions

MESSAGES = [
    " ".join(parts)
    for parts in product(
        ["i think", "maybe", "note: so", "12:30 and", "sorry - but"],
        ["the build is down", "the cake is in", "we are all in", "my keys are in"],
        ["the kitchen again.", "the office at 5:30!", "the car?"],
    )
]
PEOPLE = ["Ana", "+1 555 010 0199", "Bo de la Cruz ❤"]
NICKS = ["ana", "bo_2", "[cy]"]
HALVES = {
    "en": ["AM", "PM"],
    "gb": ["in the morning", "at night"],
    "de": ["vorm.", "abends"],
    "es": ["a.\u00a0m.", "p. m."],
    "zh": ["上午", "晚上"],
    "ko": ["오전", "오후"],
    "ar": ["ص", "م"],
}
STAMPS = [
    "5/{d}/21, {h}:12 {en} - ",
    "5/{d}/21, {h}:12\u202f{en} - ",
    "{d}/05/2021, {h}:12 {gb} - ",
    "{d}/6/2017 {h}:28 {es} - ",
    "{d}.05.21, {h}:12 - ",
    "{d}.05.21, {h}:12 {de} – ",
    "{d}.5.2021 klo {h}.12 - ",
    "2021-05-{d} {h} h 12 - ",
    "2021/5/{d} {zh}{h}:12 - ",
    "2021/05/{d} {h}:12 - ",
    "2021. 5. {d}. {ko} {h}:12 - ",
    "2021년 5월 {d}일 {ko} {h}:12, ",
    "٧\u200f/٥\u200f/٢٠٢١، ٦:١٢ {ar} - ",
    "[5/{d}/21, {h}:12:03\u202f{en}] ",
    "\u200e[{d}.05.21, {h}:12:03] ",
    "[{d}/6/17, {h}:28:03 {es}] ",
    "[2021/5/{d} {zh}{h}:12:03] ",
    "[2021年5月{d}日(金) {h}:12:03] ",
    "[2021. 5. {d}. {ko} {h}:12:03] ",
    "[{h}:12 {en}, 5/{d}/2021] ",
    "5/{d}/21, {h}:12:03 {en}: ",
    "2021-05-{d}T{h}:12:03.250Z ",
    "2021-05-{d} {h}:12 {en} ",
    "May {d}, 2021 {h}:12 {en} - ",
    "({h}:12:03 {en}) ",
    "{h}:12 ",
    "[2021-05-{d}] ",
]


def typed(layout, people=PEOPLE, messages=MESSAGES):
    """Return the text of each message in a layout, with clocks and speakers that change."""
    return [
        layout.format(
            d=1 + i % 28, h=1 + i % 12, who=who, text=text,
            **{language: words[i // 7 % 2] for language, words in HALVES.items()},
        )
        for i, (who, text) in enumerate(zip(cycle(people), messages))
    ]  # fmt: skip


@pytest.fixture
def read(caplog, write):
    """Give the entries that `generate` learns from a file's lines, and its note."""

    def read(lines, name="corpus.txt", **options):
        caplog.set_level(logging.INFO, "tallygram")
        path = write(name, "\n".join(lines))
        with pytest.raises(tg.NotEnoughSamplesError) as raised:  # At this order, all are copies.
            tg.generate(
                path, 999, seed=1, order=64, novel=False, min_length=1, max_length=60, **options
            )
        note = caplog.messages[-1].partition(", and chose")[0]
        return sorted(raised.value.samples.texts), note

    return read


@pytest.fixture
def entries(names):
    return names.read_text().split()[::25][:206]


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_chat_gives_its_messages_whatever_its_time_stamps(read, stamp):
    lines = typed(stamp + "{who}: {text}")
    lines[9] = lines[9].replace(" are all ", "\nare all\n\n").replace(" keys ", "\nkeys\n\n")
    lines[40] += "\n12:30 suits me: ok" if "{d}" in stamp else "\n12.30 suits me: ok"
    notices = ["Ana joined", 'Ana changed the subject to "Trip: 2021"', "Ana: <Media omitted>"]
    lines[20:20] = typed(stamp + "{text}", messages=[*notices, "Ana: \u200eimage omitted"])
    expected = [*MESSAGES[:40], MESSAGES[40] + " " + lines[44].split("\n")[1], *MESSAGES[41:]]
    note = "read 60 messages without their speakers and time stamps, left out 4 notices"
    assert read(lines) == (sorted(expected), note)


@pytest.mark.parametrize(
    ("layout", "people"),
    [
        ("{who}: {text}", PEOPLE),
        ("{who}：{text}", ["安娜", "小王"]),
        ("5/{d}/21, {h}:12 {en} - {who}: {text}", ["+1 555 010 0199"]),
        ("5/{d}/21, {h}:12 {en} - {who}: {text}", [f"+44 7700 9000{i}" for i in range(60)]),
        ("{d}/05/2021 {h}:12 - {who} : {text}", PEOPLE),
        ("<{who}> {text}", NICKS),
        ("[{h}:12] <@{who}> {text}", NICKS),
        ("{h}:12 < {who}> {text}", NICKS),
        ("May {d} {h}:12:03 <{who}>\t{text}", NICKS),
        ("2021-05-{d} {h}:12:03\t{who}\t{text}", NICKS),
        ("{zh}{h}:12\t{who}\t{text}", PEOPLE),
        ("{who} ({h}:12 {en}): {text}", PEOPLE),
        ("[5/{d}/2021 {h}:12 {en}] {who}\n{text}\n\n", PEOPLE),
        ("[{d}-May-21 {h}:12 {en}] {who}\n{text}\n", ["ana#1234", "bo#0007"]),
        ("2021-05-{d} {h}:12:03 {who}\n{text}\n", ["安娜(10001)", "小王(10002)"]),
        ("{who} — Today at {h}:12 {en}\n{text}", PEOPLE),
        ("{who}, [{d}.05.21 {h}:12]\n{text}\n", PEOPLE),
        ("{who}  {h}:12 {en}\n{text}", NICKS),
        ("{who}:\n{text}\n", ["First Citizen", "All"]),
        ("{who}.\n{text}\n", ["HAMLET", "FIRST CLOWN"]),
        ("{who}\n{text}\n", ["HAMLET", "FIRST CLOWN"]),
        ("  {who}. {text}", ["HAMLET", "FIRST CLOWN"]),
        ("[{h}:12] {text}", [""]),
        ("{d}/6/2017 {h}:28 {es} - {text}", [""]),
    ],
)
def test_each_way_of_marking_a_speaker(read, layout, people):
    lines = typed(layout, people)
    texts, note = read(lines)
    assert texts == sorted(MESSAGES)
    assert note.startswith("read 60 messages without")
    assert "left out" not in note
    chat = chat_in([line.strip() for line in "\n".join(lines).split("\n") if line], Omissions())
    assert list(chat.speakers) == (people * 60)[:60]


def test_a_channel_of_mostly_notices(read):
    lines = typed("{h}:12 <{who}> {text}" + "\n{h}:12 -!- cy has quit [Timeout: 9]" * 3, NICKS)
    texts, note = read(["--- Log opened Fri May 07 12:00:00 2021", *lines, "--- Day changed"])
    assert texts == sorted(MESSAGES)
    assert note.endswith("left out 182 notices")


def test_an_export_with_a_heading_and_a_summary(read):
    lines = typed("[5/{d}/2021 {h}:12 {en}] {who}\n{text}\n\n")
    heading, summary = (["=" * 62, text, "=" * 62] for text in ("Guild: Cats", "Exported 60"))
    texts, note = read([*heading, *lines, *summary])
    assert texts == sorted(MESSAGES)
    assert note.endswith("left out 6 notices")


def test_a_chat_whose_clock_changed_style(read):
    lines = typed("5/{d}/21, {h}:12 {en} - {who}: {text}")[:40]
    lines[7] = lines[7].replace(" - ", " – ", 1)
    lines[8] = lines[8].replace(": ", ":\n", 1)
    lines += typed("[{d}.05.21, {h}:12:03] {who}: {text}")[40:]
    assert read(lines)[0] == sorted(MESSAGES)


PRIVATE = {
    "look at this https://example.com/a?b=1 now": "look at this now",
    "it is on www.example.org and bit.ly/x1": "it is on and",
    "see you there <This message was edited>": "see you there",
    "bring tea \u200e<Diese Nachricht wurde bearbeitet.>": "bring tea",
    "Ana, are you up": "are you up",
    "@15550100199 you are late <3": "you are late <3",
    "ask ANA or cruz about it": None,
    "ring +1 (555) 010-0199 today": None,
    "write to a.b@example.com today": None,
    "tell <@1234> or @bo today": None,
    "This message was deleted": None,
    "IMG-20210507-WA0001.jpg (file attached)": None,
    "the banana de luxe costs 1,250.50": "the banana de luxe costs 1,250.50",
}


def test_nothing_private_reaches_a_sample_or_a_saved_file(read, tmp_path):
    lines = typed("5/{d}/21, {h}:12 {en} - {who}: {text}", messages=[*MESSAGES, *PRIVATE])
    assert read(lines)[0] == sorted([*MESSAGES, *filter(None, PRIVATE.values())])
    tg.Generator(lines).save(tmp_path / "chat.tally")
    saved = (tmp_path / "chat.tally").read_bytes().lower()
    assert not any(part in saved for part in (b"cruz", b"010", b"example", b" ana", b'"ana'))


def test_chinese_names_are_hidden_but_those_of_a_play_are_not(read):
    messages = [*MESSAGES, "我和小王一起去。", "Good night, Ophelia."]
    assert read(typed("{who}：{text}", ["安娜", "小王"], messages))[0][-1] != messages[-2]
    assert messages[-1] in read(typed("{who}.\n{text}", ["HAMLET", "OPHELIA"], messages))[0]


@pytest.mark.parametrize("private", ["Jose", "nunez", "小明", "202–555–0177"])
def test_names_and_numbers_are_hidden_however_they_are_typed(read, private):
    messages = [*MESSAGES, f"ring {private} today"]
    lines = typed("5/{d}/21, {h}:12 - {who}: {text}", ["José Núñez", "王小明"], messages)
    assert read(lines)[0] == sorted(MESSAGES)


def telegram(rows):
    messages = [{"id": 0, "type": "service", "date": "2021", "actor": "Ana", "text": ""}]
    for who, text in rows:
        start, end = text.split(" ", 1)
        link = {"type": "link", "text": "example.io"}
        pieces = [{"type": "bold", "text": start}, " ", link, " " + end]
        text = pieces if "cake" in text else text
        messages.append({"type": "message", "date": "2021", "from": who, "text": text})
    mention = ["ask ", {"type": "mention_name", "text": "Zed", "user_id": 1}, " now"]
    messages.append({**messages[1], "text": mention})
    return json.dumps({"name": "Cats", "type": "private_group", "messages": messages}, indent=1)


def discord_json(rows):
    rows = [("Default", *rows[0]), *(("Reply", *row) for row in rows[1:])]
    messages = [
        {"type": kind, "timestamp": "2021", "content": text, "author": {"id": "1", "name": who}}
        for kind, who, text in [*rows, ("Call", "Ana", "Started a call that lasted 5 minutes.")]
    ]
    return json.dumps({"guild": {"name": "Cats"}, "messages": messages})


def discord_csv(rows, separator=","):
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    writer.writerow(["AuthorID", "Author", "Date", "Content", "Attachments", "Reactions"])
    writer.writerows([1, who, "2021", text, "https://example.com/a.png", ""] for who, text in rows)
    return "\ufeff" + file.getvalue()


def discord_text(rows):
    extras = "\n\n{Embed}\nhttps://example.com\nA title\n\n{Reactions}\n👍 (2)\n\n"
    return "".join(f"[5/7/2021 6:12 AM] {who}\n{text}{extras}" for who, text in rows)


def json_lines(rows):
    return "\n".join(json.dumps({"sender": who, "message": text}) for who, text in rows)


@pytest.mark.parametrize(
    ("name", "export"),
    [
        ("result.json", telegram),
        ("all.json", lambda rows: f'{{"about": "x", "chats": {{"list": [{telegram(rows)}]}}}}'),
        ("a.json", discord_json),
        ("a.csv", discord_csv),
        ("b.csv", lambda rows: discord_csv(rows, ";")),
        ("a.txt", discord_text),
        ("a.jsonl", json_lines),
    ],
)
def test_exports_are_read_as_they_are_saved(read, name, export):
    lines = [export(list(zip(cycle(PEOPLE), MESSAGES)))]
    assert read(lines, name)[0] == sorted(MESSAGES)
    assert read(lines, name, speaker="+15550100199")[0] == sorted(MESSAGES[1::3])
    both = read(lines, name, speaker=["ana", "Bo de la Cruz"])
    assert both[0] == sorted(MESSAGES[::3] + MESSAGES[2::3])
    assert "20 unwanted messages" in both[1]


def test_a_short_export_whose_speakers_each_write_once(read):
    assert read([discord_text(zip(NICKS, MESSAGES[:3], strict=True))])[0] == sorted(MESSAGES[:3])


def test_records_with_dates_may_be_no_chat(read, entries):
    table = ["text,date", *(f"{name},2021" for name in entries)]
    assert read(table, "a.csv")[1] == "read 206 list entries"


def test_a_speaker_must_exist_and_html_is_refused(cli, write):
    write("chat.txt", "\n".join(typed("{h}:12 {who}: {text}", NICKS[:2])))
    assert "are 'ana', 'bo_2'" in cli("generate", "chat.txt", "--speaker", "bo", status=1).err
    write("plain.txt", "\n".join(MESSAGES))
    assert "not named" in cli("generate", "plain.txt", "--speaker", "bo", status=1).err
    write("messages.html", '<!DOCTYPE html>\n<div class="from_name">\nAna\n</div>')
    assert "is HTML" in cli("generate", "messages.html", status=1).err


def test_a_play_keeps_its_speeches_whole(read):
    speeches = [textwrap.fill(text, 14) for text in MESSAGES]
    lines = typed("{who}.\n{text}\n", ["HAMLET", "OPHELIA"], speeches)
    lines[5] = lines[5].replace(".\n", ".\n[_Aside._]\n", 1)
    assert read(lines) == (
        sorted(MESSAGES),
        "read 60 messages without their speakers, left out 1 notice",
    )


def test_a_chat_can_be_split_into_sentences(read):
    messages = ["It is. So am I.", "no stop", "Are you?"] * 3
    texts, note = read(typed("{h}:12 {who}: {text}", messages=messages), split="sentences")
    assert texts == ["Are you?", "It is.", "So am I."]
    assert note.endswith("left out 3 unfinished sentences")


@pytest.mark.parametrize(
    "lines",
    [
        MESSAGES,
        [f"meet at {hour}:30 by the old {place}" for hour in range(9) for place in ("oak", "inn")],
        [f"{saga}: {end}" for saga in ("Alien", "Star Trek") for end in ("Origins", "The End")],
        [f"{word}: a sort of {word[::-1]} that flies" for word in ("wug", "dax", "fep", "zib")],
        [f"{hour}:{minute}" for hour in range(9) for minute in (15, 30)],
        ["Apollo 11", "R2-D2", "Hubble", "Voyager 2", "Juno", "2001", "7 Up", "Warhammer 40,000"],
        [f"{craft} {number}" for craft in ("Apollo", "Gemini") for number in range(1, 12)],
        ["2001: A Space Odyssey", "Alien", "1. FC Köln", "Up", "Heat"],
        ["R2-D2", "C-3PO", "BB-8", "IG-88", "K-2SO", "4-LOM", "L3-37"],
    ],
)
def test_text_that_only_looks_like_a_chat_or_a_table_stays_whole(read, lines):
    texts, note = read(lines)
    assert texts == sorted(lines)
    assert "out" not in note


@pytest.mark.parametrize(
    "layout",
    [
        "{name} {n}",
        "{i}\t{name}",
        "{name}\t{n:,}",
        "{name} {n:,}",
        "{name:<15}{share:.3f} {share:6.3f} {i:6}",
        "{i} {name} {n}",
        "{i}.{name}",
        "{i}、{name}",
        "{i}) {name} ({n:,})",
        "#{i} {name} - {share:.1f}%",
        "{name}: {n}",
        "{name},F,{n}",
        "{i};{name};{n};{share}",
        "{n:7} {name}",
        "| {i} | {name} | {n} |",
        "* {name} {n}",
        '"{name}"\t"{n:.1E}"',
    ],
)
def test_figures_are_not_learned_as_spelling(read, entries, layout):
    entries = [*entries, "R2-D2", "Apollo 11", "Mary Ann"]
    lines = [
        layout.format(name=name, i=i, n=9000 // i, share=3.318 / i)
        for i, name in enumerate(entries, 1)
    ]
    assert read(lines) == (sorted(entries), "read 209 list entries without their figures")
    assert read(["Name and count", *lines])[1].endswith("figures, left out 1 heading")


@pytest.mark.parametrize("marked", [40, 166, 206])
@pytest.mark.parametrize("marker", ["- ", "•", "7. "])
def test_a_list_that_is_bulleted_in_part_is_read_whole(read, entries, marked, marker):
    lines = [marker + name for name in entries[:marked]] + entries[marked:]
    random.Random(0).shuffle(lines)
    texts, note = read(["# Names", "Elves:", *lines])
    assert texts == sorted(entries)
    assert note.startswith("read 206 list entries")
    assert note.endswith("left out 2 headings")


def test_what_prose_loses_is_counted(read):
    ends = [f"*** {end} OF THE PROJECT GUTENBERG EBOOK X ***" for end in ("START", "END")]
    text = "The tide came in over the sand. We ran to the boats and rowed for the island."
    book = ["Chapter 1", text, "* * *", text, "The End"]
    _, note = read(["\n\n".join(["Free to all.", ends[0], *book, ends[1]])])
    assert note == (
        "read 4 sentences, left out 3 licence lines, 1 divider, 1 heading, 1 unfinished sentence"
    )


@given(st.lists(st.sampled_from(["1:12 Ana: a", "1:12 b", "c", "[x]", "Bo: d", "1:12 Bo: <a b>"])))
def test_every_line_of_a_chat_is_kept_or_counted(lines):
    omissions = Omissions()
    if chat := chat_in(lines := [f"{line}§" for line in lines], omissions):
        kept = "".join([*chat.texts, *chat.speakers]).count("§")
        assert kept + omissions.lines.total() == len(lines)


@pytest.mark.parametrize(("start", "end"), [("", ""), ("", "."), ("A title\n", "\n")])
def test_one_long_line_gives_samples_of_a_usual_length(start, end):
    story = (ROOT / "examples" / "story.txt").read_text("utf-8").lower().split()
    words = random.Random(0).choices([word for word in story if word.isalpha()], k=30_000)
    made = tg.generate([start + " ".join(words) + end], seed=1)
    assert made.options["max_length"] <= 25
    assert all(6 <= len(text.split()) <= 25 for text in made.texts)


@pytest.mark.parametrize("alphabet", ["天地玄黄宇宙洪荒日月", "ACGT"])
def test_one_long_line_with_no_spaces(alphabet):
    made = tg.generate(["".join(random.Random(0).choices(alphabet, k=30_000))], seed=1)
    assert all(6 <= len(text) <= 60 for text in made.texts)


@pytest.mark.parametrize("weights", [(0.9, 0.1), (9e-30, 1e-30), (4.5, 0.5), (9e15, 1e15)])
def test_shares_weigh_as_counts_do(write, weights):
    options = {"field": "name", "weight_field": "n", "unique": False, "novel": False, "order": 3}
    table = write("t.csv", "name,n\nabc,{}\nxby,{}\nzbz,0.0\n".format(*weights))
    made = tg.generate(table, 2000, seed=1, **options)
    assert 1750 < made.texts.count("abc") == 2000 - made.texts.count("xby") < 1850


@pytest.mark.parametrize("above", ["", "sep=,\n", "Chat with Ana,,\n\n"])
def test_a_title_above_a_chat_changes_nothing(above, write):
    said = ["we could ask Bo about the train", "we could go to the beach", "go to the train now"]
    rows = [f"{name},2026-01-02,{text}\n" for name in ("Ana", "Bo") for text in said]
    chat = write("chat.csv", f"{above}Author,Date,Content\n{''.join(rows)}")
    texts = tg.generate(chat, 50, seed=0, novel=False, unique=False).texts
    assert "we could go to the beach" in texts
    assert not any("Bo" in text for text in texts)


@pytest.mark.parametrize("name", ["Marta", "王小明"])
def test_a_name_is_hidden_in_every_file_and_in_text_added_later(name, write, tmp_path):
    def chat(file, speaker, text):
        lines = (f"5/7/21, 6:1{i} AM - {speaker}: {text} at {i}\n" for i in range(9))
        return write(file, "".join(lines))

    first = chat("1.txt", name, "i told Bodhi about the train")
    second = chat("2.txt", "Bodhi", f"so {name} said that we go")
    bare = [f"then {name} will ring 07700 900456 for us", "then we will go to the beach"]
    tg.Generator(first).save(kept := tmp_path / "kept.tally")
    for corpus, file in ([first, second, bare], "once"), ([kept, second, bare], "fed"):
        tg.Generator(corpus).save(tmp_path / f"{file}.tally")
    stored = (tmp_path / "fed.tally").read_bytes()
    assert stored == (tmp_path / "once.tally").read_bytes()
    assert b"said that we go" in stored
    assert not any(private.encode() in stored for private in (name, "Bodhi", "900456"))
