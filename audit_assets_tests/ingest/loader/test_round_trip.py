"""Random tables in random conventions come back equal, or are refused. Never different."""

import csv
import io
import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.loader import bulk
from audit_assets.project.model.rules import Threshold

ZONE = "America/Chicago"
COLUMNS = (
    "id text, note text, n integer, amount decimal(12,2), kg decimal(12,3), day date, at timestamp"
)
NAMES = [column.split()[0] for column in COLUMNS.split(", ")]
NOTES = [
    "São Paulo",
    "5 €",
    'a "b"',
    "a,b;c|d\te",
    "two\nlines",
    "NA",
    "Total",
    "007",
    "=1+1",
    "id",
]
MONTHS = "jan fev mar abr mai jun jul ago set out nov dez".split()  # noqa: SIM905


def random_row(rng, number):
    def scaled(places):
        return Decimal(rng.randint(-(10 ** rng.randint(1, 9)), 10 ** rng.randint(1, 9))).scaleb(
            -places
        )

    day = date(2015, 1, 1) + timedelta(rng.randrange(5_000))
    at = datetime(day.year, day.month, day.day, 12, tzinfo=UTC) + timedelta(
        seconds=rng.randrange(64_800)
    )
    values = [rng.choice(NOTES), int(scaled(0)), scaled(2), scaled(3), day, at]
    return (f"{number:04}", *(None if rng.random() < 0.15 else value for value in values))


def random_speller(rng, mark, order):
    groups, currency, brackets = rng.random() < 0.5, rng.choice(["", "", "R$ "]), rng.random() < 0.3
    separator, clock = rng.choice("/.-"), rng.choice([" %H:%M:%S", " %I:%M:%S %p"])
    form, null = rng.choice(["{:02}", "{}", "iso", "offset", "named"]), rng.choice(["", "", "NULL"])

    def spell(value):
        if value is None or isinstance(value, str):
            return value or null
        if not isinstance(value, date):
            text = format(abs(value), "," if groups else "")
            text = text.translate(str.maketrans(".,", ",.")) if mark == "," else text
            text = currency + text if isinstance(value, Decimal) else text
            return text if value >= 0 else f"({text})" if brackets else f"-{text}"
        time = ""
        if isinstance(value, datetime):
            value = value.astimezone(ZoneInfo(ZONE))
            if form == "offset":
                return value.isoformat()
            time = value.strftime(clock)
        if form in ("iso", "offset"):
            return f"{value:%Y-%m-%d}{time}"
        if form == "named":
            return f"{value.day} de {MONTHS[value.month - 1]}. de {value.year}{time}"
        parts = (value.day, value.month) if order == "dmy" else (value.month, value.day)
        return separator.join([*map(form.format, parts), str(value.year)]) + time

    return spell


def random_file(rng, rows, spell):
    places = rng.sample(range(len(NAMES)), len(NAMES))
    header = [rng.choice([str, str.upper])(NAMES[at]) for at in places]
    cells = [[spell(row[at]) for at in places] for row in rows]
    if rng.random() < 0.15:
        return "a.json", json.dumps([dict(zip(header, row, strict=True)) for row in cells])
    if rng.random() < 0.3:
        cells.insert(rng.randint(0, len(cells)), rng.choice([[], header, [""] * len(header)]))
    csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([["Orders"]] * (rng.random() < 0.2) + [header, *cells])
    return "a.csv", text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))


def in_repeated_hour(row):
    return row[-1] is not None and row[-1].astimezone(ZoneInfo(ZONE)).fold


@pytest.mark.parametrize("seed", range(40))
def test_a_random_table_is_read_back_equal_or_refused(read, seed):
    rng = random.Random(seed)
    rows = [random_row(rng, number) for number in range(rng.choice([1, 2, 5, 30, 150]))]
    rows = [row for row in rows if not in_repeated_hour(row)]
    mark, order = rng.choice(".,"), rng.choice(["dmy", "mdy"])
    name, content = random_file(rng, rows, random_speller(rng, mark, order))
    try:
        result = read(content, COLUMNS, name, ZONE)
    except FileRefusedError as error:
        assert "no value in that column settles it" in str(error)
        result = read(content, COLUMNS, name, ZONE, decimal=mark, date_order=order)
    assert result.rows == rows


@pytest.mark.parametrize("seed", range(8))
def test_the_engine_and_python_agree_on_damaged_values(read, monkeypatch, seed):
    rng = random.Random(seed)
    mark, order = rng.choice(".,"), rng.choice(["dmy", "mdy"])
    spell = random_speller(rng, mark, order)
    lines = ["|".join(NAMES)]
    for number in range(600):
        cells = [
            spell(value).replace("|", "").replace("\n", "") for value in random_row(rng, number)
        ]
        if number > 20:
            text, at = cells[column := rng.randrange(1, len(cells))], rng.randrange(20)
            at %= len(text) + 1
            new = rng.choice([*"0123456789 .,-+:/eEZT()_\t\xa0", "", ""])
            cells[column] = text[:at] + new + text[at + rng.randrange(2) :]
        lines.append("|".join(cells))
    settings = {"decimal": mark, "date_order": order, "max_rejected": Threshold(Decimal(600))}
    both = read("\n".join(lines), COLUMNS, zone=ZONE, **settings)
    monkeypatch.setattr(bulk.BulkInsert, "_is_accepted", lambda self: "false")
    python_alone = read("\n".join(lines), COLUMNS, zone=ZONE, **settings)
    assert both.set_aside == python_alone.set_aside
    assert both.rows == python_alone.rows
    assert min(len(both.rows), len(both.set_aside)) > 50
