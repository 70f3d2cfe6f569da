"""DuckDB and Python make the same of a JSON file: rows, lines, conventions and refusals."""

import gzip
import json
import random
from dataclasses import replace
from decimal import Decimal

import pytest

from audit_assets.ingest.formats import json_files, json_splitting
from audit_assets.ingest.loader import file_load
from audit_assets.project.model.formats import Limits
from audit_assets.project.model.layouts import ExportLayout
from audit_assets.project.model.rules import Threshold
from audit_assets_tests.ingest import conftest
from audit_assets_tests.ingest.harness import source_of
from audit_assets_tests.ingest.loader.routes import compare_with_python, observe

COLUMNS = "id text, n integer, amount decimal(20,4), x double, ok boolean, at timestamp, note text?"
ANY_NUMBER = Threshold(Decimal(10_000))
ODD_VALUES = [
    *"1.10 1e3 1E+2 -0 -0.0 0.0 100.0 0.00001 1e-7 1e400 1e-400 01 1. .5 +1 0x10 -".split(),  # noqa: SIM905
    *("123456789012345678901234567890", "9223372036854775808", "9007199254740993"),
    *("0.1234567890123456789", "1234567890123456.1", "1.00000000000000001", "1774400000"),
    *("NaN", "Infinity", "-Infinity", "nan", "true", "false", "null", "True"),
    *('"1,5"', '"1.5"', '"1.234"', '"1,234"', '"R$ 5"', '"7"', '""', '" "', '" a "', '"NULL"'),
    *('"N/A"', '"-"', '"#REF!"', '"1.2E+15"', r'"=\"01\""', '"03/04/2026"', '"25/03/2026"'),
    *('"03/25/2026 10:00"', '"2026-02-30"', '"2026-11-01 01:30:00"', '"2026-03-08 02:30:00"'),
    *(r'"\ud83d"', r'"\ude00x"', r'"\ud83d\ude00"', r'"\u0000"', r'"\u001f"', r'"a\nb\/"'),
    *(r'"\u00e9"', r'"\x"', r'"\u00a0a\t"', '"a\tb"', '"é\u2028\x7f"', '"},{"', "'a'"),
    *("[]", "{}", "[1,]", "[1.10, 2]", '{"a": 1, "a": 2}', '{"b":[1, "é"], "a": {}}', '{"a":1,}'),
    *('[{"a":1},{"a":2}]', "[[[[1]]]]", r'["\u001f"]', r'{"\ud83d":1}', "[NaN]", r'["\/\b"]'),
]
ODD_KEYS = ["ID", "id", "Note", "new", "a/b~", "", " ", "tags ", "ação", "\ud83d", "At (UTC)"]
ODD_LINES = ["", "  ", "{}", "[]", "null", '{"error": "busy"}', '{"tags": []}', "{", "// note"]


def make_pairs(rng, number, amounts=str):
    cents = rng.randrange(-(10**7), 10**7)
    return [
        ("id", f'"A{number}"'),
        ("n", str(rng.randrange(-500, 500))),
        ("amount", amounts(f"{cents / 100:.2f}")),
        ("x", repr(rng.uniform(-1, 1) * 10 ** rng.randrange(9))),
        ("ok", rng.choice(["true", "false", "null"])),
        ("at", f'"2026-06-{rng.randint(10, 28)}T10:00:00{rng.choice(["", "Z", ".5-03:00"])}"'),
        ("note", json.dumps(rng.choice(["São Paulo", 'a "b"\n', "😀", 12, 1.5, None]))),
        ("tags", rng.choice(['["a", 1]', '{"k": [true]}', "[]"])),
    ]


def write_object(pairs, space=""):
    return "{" + f",{space}".join(f"{json.dumps(k)}:{space}{v}" for k, v in pairs) + "}"


def write_file(name, objects, end="\n"):
    is_array = name.removesuffix(".gz").endswith(".json")
    text = f"[{end}" + f",{end}".join(objects) + f"{end}]" if is_array else end.join(objects) + end
    return gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()


def make_objects(count):
    rng = random.Random(0)
    return [write_object(make_pairs(rng, number)) for number in range(count)]


def damage(rng, pairs, values):
    at = rng.randrange(len(pairs))
    match rng.randrange(8):
        case 0:
            del pairs[at]
        case 1:
            key = rng.choice(ODD_KEYS)
            pairs[at] = (key, pairs[at][1]) if key.lower() == pairs[at][0] else pairs[at]
            pairs.insert(at, (key, "1")) if key.lower() not in ("id", "note") else None
        case 2:
            pairs.insert(at, pairs.pop())
        case _:
            pairs[at] = (pairs[at][0], rng.choice(values))


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz"])
def test_python_decodes_only_the_first_records_of_a_regular_file(read, monkeypatch, name):
    monkeypatch.setattr(json_splitting, "BLOCK", 1_000)
    rng, decoded, check = random.Random(1), [], json_files.JsonFile._check_depth
    rows = [make_pairs(rng, number) for number in range(200)]
    rows[0][6] = ("note", '"a"')
    objects = [write_object([p for p in row if p[1] != "null"], " ") for row in rows]
    content = write_file(name, objects, "\r\n")
    assert compare_with_python(read, content, COLUMNS, name, chunk_bytes=25_000).taken == 5
    monkeypatch.setattr("audit_assets.ingest.loader.sifting._ROWS_WORTH_AN_IMPORT", 0)
    monkeypatch.setattr(
        json_files.JsonFile, "_check_depth", lambda *given: decoded.append(check(*given))
    )
    assert len(read(write_file(name, objects * 3), COLUMNS, name).rows) == 600
    assert len(decoded) <= 101


@pytest.mark.parametrize("settings", [{}, {"null_values": ("1.10", "-0", "100")}, {"epoch": "s"}])
def test_each_odd_value_in_each_column_is_read_alike(read, settings):
    rng, objects = random.Random(2), make_objects(10)
    for value in ODD_VALUES:
        for at in range(8):
            pairs = make_pairs(rng, len(objects))
            pairs[3] = ("x", "0.5")
            pairs[at] = (pairs[at][0], value)
            objects.append(write_object(pairs))
    settings = {"decimal": ".", "date_order": "dmy", "max_rejected": ANY_NUMBER, **settings}
    content = write_file("a.jsonl", objects)
    outcome = compare_with_python(read, content, COLUMNS, "a.jsonl", "America/Chicago", **settings)
    assert len(outcome.loaded[0]) > 200
    assert outcome.taken < len(objects) - 50


def test_numbers_keep_their_digits_in_every_kind_of_column(read):
    rng, objects = random.Random(3), []
    for number in range(1_500):
        whole, fraction = (str(rng.randrange(10 ** rng.randrange(1, 17))) for _ in range(2))
        text = rng.choice([whole, "0", "-" + whole[:7]]) + "." + "0" * rng.randrange(3) + fraction
        key = rng.choice(["amount", "x", "note", "extra"])
        pairs = {"id": str(number), "amount": "1", "x": "1", "note": "1", "extra": "1", key: text}
        objects.append(write_object(pairs.items()))
    columns = "id text, amount decimal(38,19), x double, note text"
    assert compare_with_python(read, write_file("a.jsonl", objects), columns, "a.jsonl").taken < 999


@pytest.mark.parametrize("seed", range(10))
def test_a_randomly_damaged_file_is_read_alike(read, monkeypatch, seed):
    monkeypatch.setattr(json_splitting, "BLOCK", 2_000)
    rng = random.Random(seed)
    name = rng.choice(["a.jsonl", "a.jsonl", "a.json"])
    values = ODD_VALUES if name == "a.jsonl" else list(filter(is_json, ODD_VALUES))
    amounts = rng.choice([str, str, json.dumps, lambda text: json.dumps(text.replace(".", ","))])
    objects, rate, space = [], rng.choice([0.01, 0.1, 0.3]), rng.choice(["", " "])
    for number in range(120):
        pairs = make_pairs(rng, number, amounts)
        if rng.random() < rate:
            damage(rng, pairs, values)
        objects.append(write_object(pairs, space))
        if rng.random() < rate / 4:
            objects.append(rng.choice([x for x in ODD_LINES if name == "a.jsonl" or is_json(x)]))
    compare_with_python(
        read,
        write_file(name, objects, rng.choice(["\n", "\r\n"])),
        COLUMNS,
        name,
        chunk_bytes=rng.choice([10_000, 2**24]),
        max_rejected=rng.choice([None, ANY_NUMBER, ANY_NUMBER]),
        aliases=rng.choice([None, {"note": ("customer.note",)}, {"note": ("tags.k[0]",)}]),
        keeps_text=rng.random() < 0.3,
    )


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'{"id":"A30"', b'{"id":"A30","id":"B"'),
        (b'{"id":"A30"', b',"id":"A30"'),
        (b'{"id":"A30"', b'\r{"id":"A30"'),
        (b'{"id":"A30"', b',{"id":"A30"'),
        (b'{"id":"A30"', b'{} {"id":"A30"'),
        (b"A30", b"A\0"),
        (b"A30", b"},{"),
        (b"A30", b"A" * 3_000),
        (b"A30", b"\xff"),
    ],
)
def test_damage_between_records_is_met_at_the_same_place(read, name, old, new):
    content = write_file(name, make_objects(50)).replace(old, new).replace(b'"A45"', b"[NaN]")
    settings = {"encoding": "utf-8", "limits": Limits(max_line_bytes=2_000)}
    compare_with_python(read, content, COLUMNS, name, max_rejected=ANY_NUMBER, **settings)


@pytest.mark.parametrize("end", [b"", b",", b",]", b"]]", b'] {"id": "B"}', b"][]"])
def test_an_array_may_not_end_just_anyhow(read, end):
    content = write_file("a.json", make_objects(30))[:-1] + end
    compare_with_python(read, content, COLUMNS, "a.json")


@pytest.mark.parametrize(
    "late",
    [['"1.5"', '"2,5"'], ['"1,5"', '"2.5"'], ['"1.234"'], ["1.234", '"2,5"', "1.5"], ['"1.5"']],
)
def test_a_decimal_mark_that_shows_late_is_settled_alike(read, late):
    amounts = [*['"1"'] * 20, *(amount for one in late for amount in [one] * 20)]
    content = write_file("a.jsonl", [f'{{"id":"A","amount":{amount}}}' for amount in amounts])
    compare_with_python(read, content, "id text, amount decimal(12,3)", "a.jsonl")


def test_records_in_pages_are_typed_by_the_engine_and_keep_their_numbers(read):
    page = f'{{"orders": [{",".join(make_objects(40))}]}}'
    assert compare_with_python(read, f"[{page},{page}]", COLUMNS, "a.json").taken == 6


def test_reading_stops_at_the_same_line_in_a_file_of_many_bad_rows(read, monkeypatch):
    monkeypatch.setattr(file_load, "_FAULTS_WORTH_COUNTING", 20)
    monkeypatch.setattr(file_load, "_FAULTS_WORTH_LISTING", 20)
    amounts = ['"1,5"', '"1.5"', *['"2,5"', '"x"'] * 50]
    content = write_file("a.jsonl", [f'{{"id":"A","amount":{amount}}}' for amount in amounts])
    limit = Threshold(Decimal(40), is_percent=True)
    columns = "id text, amount decimal(12,2)"
    outcome = compare_with_python(read, content, columns, "a.jsonl", max_rejected=limit)
    assert "at least 20, which reaches max_rejected" in outcome.loaded


def test_the_last_record_s_layout_is_reported_whichever_route_it_took(read, monkeypatch):
    layouts = (ExportLayout("shop", {"amount": ("total",)}),)
    monkeypatch.setattr(
        conftest, "source_of", lambda *given: replace(source_of(*given), layouts=layouts)
    )
    plain, shop = ['{"id":"A","amount":1,"total":2}'] * 30, ['{"id":"A","total":3}'] * 30
    for objects in (plain + shop, plain + shop[:1] + plain, shop + plain[:1] + shop):
        content = write_file("a.jsonl", objects)
        assert compare_with_python(read, content, "id text, amount integer", "a.jsonl").taken < 30


def test_a_small_file_is_left_to_python(read):
    content = write_file("a.jsonl", make_objects(400))
    assert observe(read, content, COLUMNS, "a.jsonl").taken == 400
