"""Records inside envelopes and wrappers, and columns inside records."""

import json
from decimal import Decimal

import pytest

from audit_assets_tests.ingest.formats.test_formats import parquet

COLUMNS = "id text, total decimal(12,2)"
ONE, TWO, CHILD = {"id": 1, "total": 10.5}, {"id": 2, "total": 11.5}, {"id": 701, "total": 3}
ROWS = [("1", Decimal("10.5")), ("2", Decimal("11.5"))]
ITEMS = {"columns": "order_id text, id text", "aliases": {"order_id": ("../id",)}}


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


FOUND = {
    "$": [ONE | {"parts": [CHILD]}, TWO],
    "order": [{"order": ONE | {"parts": [CHILD]}}, {"order": TWO | {"parts": [CHILD]}}],
    "pedido": [{"pedido": ONE | {"refunds": []}}, {"pedido": TWO | {"refunds": []}}],
    "retorno.pedidos[*].pedido": [{"retorno": {"pedidos": [{"pedido": ONE}, {"pedido": TWO}]}}],
    "data.edges[*].node": [{"data": {"edges": [{"node": n}]}, "errors": []} for n in (ONE, TWO)],
    "orders": [{"meta": {"id": "request"}, "orders": [ONE | {"parts": [CHILD]}, TWO]}],
}


@pytest.mark.parametrize("path", FOUND)
def test_the_one_place_that_fits_is_read_and_recorded_as_if_it_were_declared(read, path):
    files = {"a.jsonl": lines(*FOUND[path]), "b.json": json.dumps(FOUND[path], indent=1)}
    for records in (None, path):
        result = read(files, COLUMNS, records=records)
        assert result.rows == ROWS * 2
        assert [batch.conventions["records"] for batch in result.loaded.batches] == [path] * 2


@pytest.mark.parametrize(
    "values",
    [
        [{"order": ONE, "parts": [CHILD]}],
        [{"order": ONE}, {"refund": CHILD}],
        [{"orders": [ONE]}, TWO],
        [{"orders": [], "shop": CHILD}],
        [{"orders": [{"id": 1, "renamed": 5}], "shop": CHILD}],
        [{"order": {"id": 1, "note": "a", "parts": [CHILD]}}],
        [{"orders": [{"id": 1, "renamed": 5, "parts": [CHILD]}]}],
        [{"order": {"id": 1, "note": "a", "refunds": []}}],
    ],
    ids=str,
)
def test_a_file_whose_records_are_in_doubt_is_refused_and_the_setting_is_named(refusal, values):
    assert "format.records" in refusal(lines(*values), f"{COLUMNS}, note text?", "a.json")


def test_a_later_order_that_leaves_out_a_key_does_not_give_way_to_its_children(read):
    content = lines({"order": ONE}, {"order": {"id": 2, "parts": [CHILD]}})
    assert read(content, COLUMNS, "a.jsonl").rows == [ROWS[0], ("2", None)]


def test_a_sparse_record_does_not_give_way_to_an_object_in_it(read):
    content = lines({"id": 1, "customer": CHILD}, TWO)
    assert read(content, COLUMNS, "a.jsonl").rows == [("1", None), ROWS[1]]


def test_a_star_stands_for_every_key(read):
    content = lines({"orders": {"a": ONE, "b": TWO}})
    assert read(content, COLUMNS, "a.json", records="orders.*").rows == ROWS


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({"ordres": [ONE]}, 'has no key "orders", and format.records is "orders"'),
        ({"orders": None, "errors": ["throttled"]}, "reports an error"),
        ({"orders": [], "message": "Internal error"}, "reports an error"),
        ({"orders": "none"}, "is not a JSON object"),
    ],
)
def test_a_page_without_the_declared_path_is_no_empty_page(refusal, value, problem):
    assert problem in refusal(lines({"orders": [ONE]}, value), COLUMNS, "a.jsonl", records="orders")


def test_each_item_has_its_parent_s_id_and_an_order_may_have_no_items(read):
    orders = [
        {"items": [{"ID": 7}, {"id": 8, "order_id": 1}], "id": 1},
        {"id": 2, "items": [], "failure": "card"},
        {"id": 3, "items": None},
        {"id": 4},
        {"id": 5, "items": [{"id": 9}]},
    ]
    rows = [("1", "7"), ("1", "8"), ("5", "9")]
    assert read(lines(*orders), name="a.jsonl", records="items", **ITEMS).rows == rows
    result = read(lines({"orders": orders}), name="a.json", records="orders[*].items[*]", **ITEMS)
    assert (result.rows, result.lines) == (rows, [1, 2, 3])


def test_an_item_s_own_id_never_stands_in_for_its_parent_s(refusal):
    content = lines({"items": [{"id": 7}]})
    message = refusal(content, "order_id text", "a.json", records="items", aliases=ITEMS["aliases"])
    assert "no column order_id" in message


def test_a_path_that_no_order_has_is_refused(refusal):
    message = refusal(lines({"id": 1, "items": []}), name="a.json", records="itmes", **ITEMS)
    assert 'has no key "itmes"' in message


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_an_alias_may_be_a_path(read, name):
    columns = {
        "Customer": [{"Id": "77", "name": "Ana"}, None],
        "total": [{"amount": 1.234}, {"amount": None}],
        "payments": [[{"kind": "pix"}], []],
    }
    records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    result = read(
        lines(*records) if name == "a.jsonl" else parquet(**columns),
        "buyer text, total double, paid text",
        name,
        aliases={
            "buyer": ("customer.id",),
            "total": ("total.amount",),
            "paid": ("payments[0].kind",),
        },
    )
    assert result.rows == [("77", 1.234, "pix"), (None, None, None)]
    assert result.extras[0]["Customer"] == '{"Id":"77","name":"Ana"}'


def test_an_object_can_fill_one_column_while_a_path_into_it_fills_another(read):
    content = lines({"buyer": {"id": 7}}, {"buyer": None, "buyer.id": 8})
    result = read(content, "buyer text, n integer", "a.jsonl", aliases={"n": ("buyer.id",)})
    assert result.rows == [('{"id":7}', 7), (None, 8)]


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ('{"id": 1, "payment": [{"status": "a"}]}', "is a list, so payment.status is not one"),
        ('{"id": 1, "payment": "pix"}', "is not an object"),
        ('{"id": 1, "payment": {"status": "a", "status": "b"}}', "twice"),
        ('{"id": 1, "status": "sent", "payment": {"status": "paid"}}', "has another value"),
        ('{"id": 1, "payment": null}\n{"id": 2, "payment": {"state": "a"}}', "no column status"),
    ],
)
def test_a_path_that_gives_no_single_value_is_refused(refusal, record, problem):
    aliases = {"status": ("payment.status",)}
    assert problem in refusal(record, "id text, status text", "a.jsonl", aliases=aliases)


def test_half_a_character_in_a_key_is_spelt_out(read):
    assert read('{"id": 1, "\\ud800": 2}', "id text", "a.json").extras == [{"\\ud800": "2"}]


def test_a_page_s_own_date_and_total_do_not_beat_its_records(refusal):
    sale = {"data": "2026-03-25", "total": 5}
    content = lines({"result": sale | {"vendas": [sale, sale]}})
    assert '"result" or "result.vendas"' in refusal(content, "data date, total double", "a.json")


def test_the_first_of_wrapped_records_may_leave_out_a_key(read):
    content = lines({"order": ONE}, {"order": TWO | {"note": "a"}})
    assert [row[2] for row in read(content, f"{COLUMNS}, note text", "a.jsonl").rows] == [None, "a"]


def test_a_comment_above_wrapped_records_is_shown(refusal):
    content = "// exported\n" + lines({"order": ONE})
    assert 'it is not JSON at "// exported' in refusal(content, COLUMNS, "a.jsonl")


def test_a_parquet_field_whose_name_is_not_text_is_refused(refusal):
    content = parquet(id=["a"], buyer=[{"zzzz": 1}]).replace(b"zzzz", b"\xf8zzz")
    assert "not a whole Parquet file" in refusal(content, "id text", "a.parquet")
