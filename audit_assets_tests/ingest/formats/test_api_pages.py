"""JSON as it is saved from an API, a page at a time."""

import json

import pytest

COLUMNS = "id text, city text, n integer"


def page(*ids, **more):
    return json.dumps({**more, "results": [{"id": i, "city": "Natal", "n": 1} for i in ids]})


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", "{}\n{}\n{}\n"), ("a.json", "[{},{},{}]")])
def test_every_page_s_records_are_read_and_numbered_in_order(read, name, form):
    pages = page("A1", "A2", page=1), page(sorts=["date"]), page("A3", page=3)
    result = read(form.format(*pages), COLUMNS, name)
    assert ([row[0] for row in result.rows], result.lines) == (["A1", "A2", "A3"], [1, 2, 3])


def test_the_first_page_may_be_empty(read):
    assert read(f"{page()}\n{page('A1')}\n", COLUMNS, "a.jsonl").rows == [("A1", "Natal", 1)]


@pytest.mark.parametrize("first", [page("A1"), '{"id": "A1", "city": null, "n": 1}'])
def test_an_error_among_records_is_neither_a_row_of_nulls_nor_an_empty_page(refusal, first):
    message = refusal(f"{first}\n{page(error='rate limit')}\n", COLUMNS, "a.jsonl")
    assert "rate limit" in message
    assert "has none of the source's columns" in message


def test_a_sparse_record_with_an_empty_list_is_not_an_empty_page(read):
    content = '{"id": "A1", "tags": []}\n{"id": "A2", "city": "Natal", "n": 1}\n'
    for name in ("a.jsonl", "a.json"):
        assert read(content, COLUMNS, name).rows == [("A1", None, None), ("A2", "Natal", 1)]


def test_a_record_may_leave_out_every_declared_key_as_null(read):
    content = '{"id": 1, "note": "a"}\n{"id": 2}\n'
    assert read(content, "note text", "a.jsonl").values == ["a", None]


def test_an_array_is_not_passed_over_for_a_sparse_first_record(refusal):
    whole = {"id": "A2", "city": "Natal", "n": 1}
    content = json.dumps({"orders": [{"id": "A1"}, whole], "late": [whole]})
    assert 'could be at "orders" or "late"' in refusal(content, COLUMNS, "a.json")
