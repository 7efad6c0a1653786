"""CSV, TSV, JSON and JSON Lines: fields, weights and documents."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

NINE = ["a b"] * 9 + ["c, d"]


def words(corpus, **options):
    return tg.train(corpus, order=3, unit="word", **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'name,n\na b,9\n"c, d",1\nnever,0\n'),
        ("a.csv", "name;n\r\na b;9\r\nc, d;1"),
        ("a.csv", "n\tname\n9\ta b\n1\tc, d\n"),
        ("a.tsv", "n\tname\r9.0\ta b\r1\tc, d\r"),
        ("a.csv", '\ufeff"Names, 2026\n,\n\nName ,N\n\na b, 9\n,\n"c, d",1,\n'),
        ("a.csv", "sep=;\nid;NAME;n\n1;a b;4\n2;c, d;1\n3;a b;5,0E+00\n"),
        ("a.csv", 'id,"Birth\nyear",name,n,"x\ny"\n1,2,a b,9,\n1,2,"c, d",1,\n'),
        ("a.csv", 'Name,,\n,,\nrank,name,n\n1,a b,9\n2,"c, d",1\n'),
        ("a.csv", 'Births, 2026\nname,n\na b,9\n"c, d",1\n'),
        ("a.csv", 'Source,census\nname,n\na b,9\n"c, d",1\n'),
        ("a.csv", '\ufeff"name",n\na b,9\n\ufeff"name",n\n"c, d",1\n'),
        ("a.jsonl", '\ufeff{"name": "a b", "n": 9}\n\ufeff{"name": "c, d", "n": 1}\n\ufeff'),
        ("a.json", '[{"name": "a b", "n": 9}, {"name": "c, d", "n": 1}]'),
        ("a.json", '{\r"rows": [\r{"name": "a b", "n": 9},\r{"name": "c, d", "n": 1}]}'),
        ("a.txt", "name|n\na b|9\nc, d|1\n"),
        ("a.jsonl", '{"name": "a b", "n": 9}\r\n\r\n{"n": 1.0, "name": "c, d", "x": NaN}'),
        (
            "a.json",
            '\ufeff{"Name": "a b", "n": "9"}\n{"name": "c, d", "n": 1}\n{"name": null, "n": 3}\n',
        ),
    ],
)
def test_a_weight_is_that_many_copies_however_the_table_is_saved(name, text, write, saved):
    assert saved(words(write(name, text), field="name", weight_field="n")) == saved(words(NINE))


@pytest.mark.parametrize("text", ['a b,9\n"c, d",1\n', "a b\t9\nc, d\t1\n", "a b;9\nc, d;1\n"])
def test_column_numbers_need_no_header(text, write, saved):
    assert saved(words(write("a.csv", text), field=1, weight_field="2")) == saved(words(NINE))


@given(
    texts=st.lists(st.text('ab ,;"\t\n字', max_size=8), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
)
def test_what_the_csv_and_json_modules_write_is_read_back(texts, separator, write):
    model, table = tg.train(["ab"]), io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    expected = [model.score(text) for text in texts]
    assert model.score_many(write("a.csv", table.getvalue()), field="text").tolist() == expected
    assert model.score_many(write("a.jsonl", lines), field="text").tolist() == expected


def test_an_empty_cell_between_tabs_keeps_its_column(write, saved):
    path = write("a.tsv", "id\tnote\tname\n1\t\ta b\n")
    assert saved(words(path, field="name")) == saved(words(["a b"]))


def test_a_field_of_several_lines_is_one_document(write, saved):
    path = write("a.jsonl", json.dumps({"text": "a b\r\n\nb a a\n"}))
    model = words(path, field="text")
    assert saved(model) == saved(words(["a b", "b a a"]))
    assert model.score_many(path, field="text") == pytest.approx(
        [model.score("a b") + model.score("b a a")]
    )
    result = model.evaluate(path, field="text")
    assert (result.sequences, result.predictions) == (2, 7)


def test_weights_count_in_a_loss(write):
    model, path = words(["a b c, d"]), write("a.csv", "name;n\na b;9\nc, d;1\nzz;0\n")
    weighted, plain = model.evaluate(path, field="name", weight_field="n"), model.evaluate(NINE)
    assert weighted.loss == pytest.approx(plain.loss)
    assert (weighted.sequences, weighted.predictions, weighted.unknown) == (10, 30, 0)


def test_large_weights_do_not_wrap(write):
    path = write("a.csv", "name,n\nab,23135851162\n")
    assert tg.count(path, field="name", weight_field="n").predictions == 3 * 23135851162
    with pytest.raises(tg.LimitError, match="scale the weights down"):
        tg.count(write("b.csv", f"name,n\nab,{2**52}\n"), field="name", weight_field="n")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name,n\na,1\nb,1.5\n", "line 3: the weight '1.5'"),
        ("a.csv", "name;n\na;1.000\n", "line 2: the weight '1.000'"),
        ("a.csv", "name,n\na,-1\n", "line 2: the weight '-1'"),
        ("a.csv", "name,n\na,\n", "line 2: the weight ''"),
        ("a.csv", f"name,n\na,{10**19}\n", "line 2: .* is over"),
        ("a.csv", 'title\nname,n\n"a\nb",1\nc\n', "line 5: the row has no column 2"),
        ("a.csv", "name,n\na, b,1\n", "line 2: the row has 3 cells"),
        ("a.csv", 'name,n\na,1\n"b,1\nc,1\n', "line 3: a quoted cell"),
        ("a.tsv", 'name\tn\n"Hi" he said\t1\n', "line 2: .*`format=.tabs.`"),
        ("a.tsv", 'n\tname\n1\t"Hi\n2\t6 ft 2"\n', "line 2: .*`format=.tabs.`"),
        ("a.json", '[{"name": "a", "n": 1},\n{"n": 1}]', "item 2: no field 'name' among 'n'"),
        ("a.json", '[\n"a",\n]', "line [23], column .*not valid JSON"),
        ("a.json", '// saved today\n["a"]', "line 1, column 1: not valid JSON"),
        ("a.json", '["a"]', "item 1: 'a' has no fields"),
        ("a.json", "[[1]]", "item 1: .* is not a string or an object"),
        ("a.json", "[" * 100_000, "too deeply nested"),
        ("a.csv", "name,name,n\na,b,1\n", "line 1: 2 columns are named"),
        ("a.csv", "title\nid,word\n1,a\n", "no field 'name'.*'id', 'word'"),
        ("a.csv", "name,count\na,1\n", "no field 'n' among 'name', 'count'"),
        ("a.jsonl", '{"name": "a", "n": 1}\n\n{"name": "b", \n', "line 3: not valid JSON"),
        ("a.jsonl", '["a"]\n', "line 1: not a JSON object"),
        ("a.jsonl", '{"text": "a"}\n', "line 1: no field 'name' among 'text'"),
        ("a.jsonl", '{"name": 5, "n": 1}\n', "line 1: the field 'name' is not a string"),
        ("a.jsonl", '{"name": "a", "n": true}\n', "line 1: the weight True"),
        ("a.jsonl", '{"name": "\\ud800", "n": 1}\n', "line 1: .*surrogate"),
        ("a.jsonl", '{"name": ' + "[" * 100_000 + "\n", "line 1: not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_an_error_with_its_line(name, text, message, write):
    with pytest.raises(tg.DataError, match=rf"{name}.*{message}"):
        words(write(name, text), field="name", weight_field="n")


def test_the_format_option_overrides_the_name(write, saved):
    quoted = write("a.tsv", 'name\tn\n"Hi" he said\t1\n')
    assert saved(words(quoted, field="name", format="tabs")) == saved(words(['"Hi" he said']))
    assert saved(words(write("a.csv", "c, d\n"), format="text")) == saved(words(["c, d"]))


def test_one_column_of_a_tsv_keeps_its_commas(write, saved):
    lines = ["I came, I saw", "hello", "well, no"]
    assert saved(words(write("a.tsv", "\n".join(lines)), field=1)) == saved(words(lines))


def test_json_lines_are_not_taken_for_text_under_another_name(cli, write):
    record = b'{"id": 1, "body": "a"}\n'
    for name in ("-", write("shard.json", record)):
        assert "--field" in cli("train", name, "-o", "m.tally", stdin=record, status=1).err
    assert tg.count(write("a.txt", record)).sequences == 1


def test_an_ambiguous_separator_is_refused(write):
    with pytest.raises(tg.DataError, match="could be separated by any of ',', ';'"):
        words(write("a.csv", "a,b;1\nc,d;2\n"), field=1)


@pytest.mark.parametrize(
    "text",
    [
        "id,type,body\n1,photo,xqzvk\n2,text,anna\n3,text,maria\n",
        "id,type,body\n\n1,text,anna\n\n2,text,maria\n",
        "Posts of 2026\nid;type;body\na;text;anna\nb;photo;maria\n",
        "id, type, body\n1, text, NA\n2, photo, 5\n",
        'id,type,body\n1,note,"a\ntext\nb"\n',
        "type\nphoto\ntext\nvideo\n",
    ],
)
def test_a_record_is_not_taken_for_the_header(text, write):
    with pytest.raises(tg.DataError, match=r"line [12]: no field 'text' among .*'type'"):
        tg.count(write("a.csv", text), field="text")


@pytest.mark.parametrize(
    "title", ["Posts", "Posts,,", "Posts, 2026", "Source:,web", "Saved,2026-01-31\n", "a\nb\n,"]
)
def test_a_title_may_stand_above_the_header(title, write, saved):
    path = write("a.csv", f"{title}\ntype,text\nnote,anna\ntext,bob\n")
    assert saved(tg.count(path, field="text")) == saved(tg.count(["anna", "bob"]))


@pytest.mark.parametrize("title", ["Posts of 2026", "Posts\n", "Posts, by day", "sep=,", ""])
def test_a_title_may_stand_above_one_column(title, write):
    assert tg.count(write("a.csv", f"{title}\ntext\nanna\n"), field="text").sequences == 1


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "a.dat"])
@pytest.mark.parametrize(
    ("value", "field"),
    [
        (["anna", "李\nb", None], None),
        ({"about": "x", "names": ["anna", "李\nb", ""], "years": [1]}, None),
        ({"towns": ["x"], "Names": ["anna", "李\nb", ""]}, "names"),
        ([{"text": "anna"}, {"text": "李\nb"}, {"text": None}], "text"),
    ],
)
def test_a_json_array_is_read(value, field, name, indent, write):
    model, path = tg.train(["anna"]), write(name, json.dumps(value, indent=indent))
    expected = model.score_many(["anna", "李\nb", ""]).tolist()
    assert model.score_many(path, field=field).tolist() == expected


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("value", "field"),
    [
        ({"about": "x", "names": {"a": ["anna", "bob"], "b": ["cy"]}}, "names.a"),
        ({"data": {"items": [{"name": "anna"}, {"name": "bob"}]}}, "data.items.name"),
        ({"data": {"items": [{"name": "anna"}, {"name": "bob"}]}}, "name"),
        ({"data": [{"parts": [{"name": "anna"}, {"name": "bob"}]}]}, "data.parts.name"),
        ({"data": [{"names": ["cy"]}, {"names": ["anna", "bob"]}]}, "data.1.names"),
        ({"text": ["anna", "bob"], "tags": ["x"]}, None),
        ({"text": "anna\nbob", "tags": ["x"]}, None),
        ([{"id": 1, "Text": "anna"}, {"id": 2, "Text": "bob"}], None),
    ],
)
def test_a_path_leads_through_objects_and_arrays(value, field, indent, write, saved):
    path = write("a.json", json.dumps(value, indent=indent))
    assert saved(tg.count(path, field=field)) == saved(tg.count(["anna", "bob"]))


def test_the_strings_of_an_array_are_the_lines_of_one_record(write):
    chats = [[{"role": "user", "content": "anna"}, {"role": "bot", "content": "bob"}], []]
    path = write("a.jsonl", "".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    with pytest.raises(tg.DataError, match=r"'messages\.role', 'messages\.content'"):
        tg.count(path)
    model = tg.train(["anna"])
    assert model.score_table(path, field="messages.content")["text"] == ["anna\nbob", ""]


@pytest.mark.parametrize("share", ["0.029", "2.9e-2", '"0,029"', "2.9%", "3.318"])
def test_shares_are_not_blamed_on_bad_rows(share, write):
    with pytest.raises(tg.DataError, match=r"line 2: .*(multiply|scale) shares") as caught:
        tg.count(write("a.csv", f"name,n\nanna,{share}\n"), field="name", weight_field="n")
    assert "skip_bad" not in str(caught.value)


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_with_two_arrays_needs_a_field(indent, write):
    path = write("a.json", json.dumps({"towns": ["a"], "cities": ["b"]}, indent=indent))
    with pytest.raises(tg.DataError, match=r"'towns', 'cities'.*`field`"):
        tg.count(path)
    with pytest.raises(tg.DataError, match="no field 'x' among 'towns', 'cities'"):
        tg.count(path, field="x")


def test_published_json_lists(data):
    path = data / "lists" / "dinosaurs.json"
    assert tg.count(path).sequences == len(json.loads(path.read_bytes())["dinosaurs"])
    path = data / "lists" / "english_towns_cities.json"
    assert tg.count(path, field="towns").sequences == len(json.loads(path.read_bytes())["towns"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'name\na b\n"c, d"\n'),
        ("a.csv", '\ufeff\r\nFirst Name,\r\na b,\r\n"c, d",\r\n'),
        ("a.csv", ',text\n0,a b\n1,"c, d"\n'),
        ("a.csv", "Posts\nid;TEXT;url\n1;a b;x\n2;c, d;y\n"),
        ("a.jsonl", '{"id": 1, "text": "a b"}\n{"id": 2, "text": "c, d"}\n'),
        ("a.tsv", "姓名\na b\nc, d\n"),
        ("a.jsonl", '\n{"t": "a b"}\n{"id": 2, "t": "c, d"}\n'),
        ("a.json", '[{"row": {"t": "a b"}}, {"row": {"t": "c, d"}}]'),
    ],
)
def test_a_file_with_one_field_needs_no_option(name, text, write, saved):
    assert saved(words(write(name, text))) == saved(words(["a b", "c, d"]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "anna\nbob\n", "begins with 'anna', which could be a header or a text"),
        ("a.csv", ",id,name\n0,7,anna\n", "has the fields 'id', 'name';"),
        ("a.csv", "Name,\nid,name\n7,anna\n", "has the fields 'id', 'name';"),
        ("a.csv", ",\n\n", "has no text"),
        ("a.jsonl", '{"t": "anna"}\n{"error": "timed out"}\n', "line 2: no field 't'"),
    ],
)
def test_without_a_field_nothing_doubtful_is_read(name, text, message, write):
    with pytest.raises(tg.DataError, match=message):
        words(write(name, text))
