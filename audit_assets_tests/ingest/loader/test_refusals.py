"""One refused run shows every problem of a file."""

from datetime import date
from decimal import Decimal

from audit_assets.project.model.rules import Threshold


def test_bad_values_are_grouped_by_column_and_value(refusal):
    rows = ["a,?,sem,1"] * 1_200 + ["a,x,1,1", "a,2.5,1,1", "a,y,1,1", "a,y,1,late", "a"]
    message = refusal("\n".join(["id,n,m,k", *rows, "a,1,1,1"]), "n integer, m integer, k integer")
    assert message.splitlines() == [
        'orders.csv line 2, column n: "?" is not an integer (1,200 rows).'
        ' The same goes for "y" (line 1204, 2 rows), "x" (line 1202).',
        'orders.csv line 2, column m: "sem" is not an integer (1,200 rows).',
        'orders.csv line 1203, column n: "2.5" is not an integer: it would have to be rounded.',
        'orders.csv line 1205, column k: "late" is not an integer.',
        'orders.csv line 1206: "a" has 1 field where the header has 4.',
        "Bad rows in orders.csv: 1,205 of 1,206. Fix the file, or set max_rejected on source"
        " orders. If a value stands for null, list it in its column's null_values.",
    ]


def test_every_column_in_doubt_is_named_beside_the_bad_values(refusal):
    content = "day;total;n\n03/04/2026;1.234;1\n03/04/2026;1.234;x\n"
    for limit in (None, Threshold(Decimal(99))):
        day, total, n, _ = refusal(
            content, "day date, total double, n integer", max_rejected=limit
        ).splitlines()
        assert "format.date_order" in day
        assert "format.decimal" in total
        assert 'line 3, column n: "x"' in n


def test_a_row_with_two_bad_values_is_set_aside_once(read):
    result = read("n,m\nx,y\n1,2\n", "n integer, m integer", max_rejected=Threshold(Decimal(9)))
    assert [row[2:5] for row in result.set_aside] == [(2, "n", "x")]


def test_the_rest_of_a_row_that_is_set_aside_settles_nothing(read):
    content = "n;day;total\nx;03/04/2026;1,50\n1;2026-03-05;2,50\n"
    columns = "n integer, day date, total double"
    result = read(content, columns, "a.csv", max_rejected=Threshold(Decimal(9)))
    assert result.rows == [(1, date(2026, 3, 5), 2.5)]
