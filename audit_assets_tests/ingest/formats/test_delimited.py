import gzip
from datetime import date
from decimal import Decimal

import pytest

from audit_assets.project.model.formats import Limits

COLUMNS = "order_id text, city text, amount decimal(12,2)"
CLEAN = "order_id,city,amount\nA1,São Paulo,10.50\nA2,Recife,4.00\n"
ROWS = [("A1", "São Paulo", Decimal("10.50")), ("A2", "Recife", Decimal("4.00"))]

SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "ruler": CLEAN.replace("\n", "\n-----,----,------\n,,-\n", 1),
    "dos end mark": CLEAN + "\x1a",
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "all quoted": '"order_id","city","amount"\n"A1","São Paulo","10.50"\n"A2","Recife","4.00"\n',
    "padded": 'order_id , city,amount\n A1 ,  "São Paulo" , 10.50\nA2\xa0,Recife\t,4.00 \n',
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends the header": CLEAN.replace("\n", ",\n", 1),
    "delimiter ends the rows": CLEAN.replace("0\n", "0,\n"),
    "other names": "AMOUNT,Order ID, Cíty \n10.50,A1,São Paulo\n4,A2,Recife\n",
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_an_ordinary_file_gives_the_rows_of_its_clean_twin(read, form):
    result = read(SAVED_AS[form], COLUMNS)
    assert result.rows == ROWS
    assert result.extras == [None, None]
    assert result.report.extra_columns == ()


def test_margins_are_counted_and_rows_keep_their_physical_lines(read):
    result = read(
        "Relatório de vendas\nPeríodo:;01/03/2026\n\norder_id;city;amount\n"
        'A1;"São\r\nPaulo";10,50\n\n;;\nORDER_ID;City;Amount\nA2;Recife;4,00\n'
        "Total;;14,50\n\nGerado em 02/03/2026\nValores sujeitos a revisão;;\n",
        COLUMNS,
    )
    assert result.rows == [("A1", "São\r\nPaulo", Decimal("10.50")), ROWS[1]]
    assert result.lines == [5, 10]
    assert result.report.skipped == {
        "title": 2,
        "blank": 4,
        "repeated_header": 1,
        "totals": 1,
        "footer": 2,
    }
    assert result.report.conventions == {
        "encoding": "utf-8",
        "delimiter": ";",
        "amount.decimal": ",",
    }


def test_margins_of_the_header_s_own_width_are_found_too(read):
    header, first, second = CLEAN.splitlines()
    lines = ["Sales,,", header, first, "Subtotal,,10.50", ",,", header, second, "Subtotal,,4"]
    result = read("\n".join([*lines, "Grand total,,14.50", "Page 1 of 1,,"]), COLUMNS)
    assert (result.rows, result.lines) == (ROWS, [3, 7])
    assert sum(result.report.skipped.values()) == 7


@pytest.mark.parametrize(
    "top", ["\n\n", "Sales\n\n", "\ufeff\nSales\n", "Sales,,,,\n \n", 'The "best\n\n']
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_above_the_header_count_in_line_numbers(read, top, end):
    text = (top + CLEAN).replace("\n", end)
    result = read({"a.csv": text, "b.csv": text}, COLUMNS)
    assert (result.rows, result.lines) == (ROWS * 2, [4, 5] * 2)


def test_a_repeated_header_is_found_when_every_column_is_text(read):
    result = read("a,b,c\n1,2,3\n\ufeffA,B,C\na,x,y\n", "a text, b text, c text")
    assert result.rows == [("1", "2", "3"), ("a", "x", "y")]


def test_a_second_header_in_another_order_refuses_the_file(refusal):
    assert "line 3: a second header" in refusal("a,b\n1,2\nb,a\n3,4\n", "a text, b text")


@pytest.mark.parametrize(
    ("last", "row"),
    [
        ("Total,Recife,3.00", ("Total", "Recife", Decimal(3))),
        ("Total Express,,4.50", ("Total Express", None, Decimal("4.50"))),
        ("A3,,", ("A3", None, None)),
        ("Gift card,,", ("Gift card", None, None)),
        ("#1003,,", ("#1003", None, None)),
    ],
)
def test_a_last_row_that_might_be_data_is_loaded(read, last, row):
    assert read(f"{CLEAN}{last}\n", COLUMNS).rows == [*ROWS, row]


def test_a_name_alone_is_data_where_the_column_holds_names(read):
    result = read("name,n\nAna,1\nMaria da Silva,\n", "name text, n integer")
    assert result.rows == [("Ana", 1), ("Maria da Silva", None)]


def test_a_note_with_data_after_it_is_not_a_footer(refusal):
    assert "line 4" in refusal(CLEAN + "Generated on Monday\nA3,Natal,1\n", COLUMNS)


def test_a_totals_row_that_does_not_add_up_is_a_bad_row(refusal):
    assert 'line 4: "Total,,99.00" looks like a totals' in refusal(CLEAN + "Total,,99.00", COLUMNS)


def test_a_row_called_total_is_data_only_among_names_and_when_it_is_not_the_sum(read, refusal):
    columns = "name text, n integer"
    assert read("name,n\nShell,1\nEsso,2\nTotal,9\n", columns).rows[-1] == ("Total", 9)
    assert read("name,n\nShell,1\nEsso,2\nTotal,3\n", columns).report.skipped == {"totals": 1}
    assert "looks like a totals row" in refusal("name,n\nA1,1\nA2,2\nTotal,9\n", columns)


def test_data_above_the_header_refuses_the_file(refusal):
    assert 'line 1: "A0,Natal,1.00" stands above' in refusal("A0,Natal,1.00\n" + CLEAN, COLUMNS)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("A3,Natal\nA4,Natal,1\n", 'line 4: "A3,Natal" has 2 fields where the header has 3'),
        ("A3,Natal,12,50\n", 'line 4: "A3,Natal,12,50" has 4 fields'),
        ("A3,12,50,\n", "line 4: "),
        ('"A3",12,50,\n', "line 4: "),
        ('A3,5",3",\n', "has 4 fields"),
        ('A3,"" "",1\n', "text after a closing quote"),
        ("A3,Nat", "line 4: "),
        ("A3", "line 4: "),
        ('A3,"Nat', "line 4: a quote opens and never closes"),
        ('A3,"Natal,1\nA4,"Recife",2\n', "line 4: a quote is left open until line 5"),
        ('A3,"a" "b",1\n', "text after a closing quote"),
        ("A3,Na\0tal,1\n", "line 4: it holds a NUL"),
    ],
)
def test_a_ragged_or_cut_line_is_named(refusal, ending, message):
    assert message in refusal(CLEAN + ending, COLUMNS)


def test_unquoted_decimal_commas_are_not_taken_for_a_spare_delimiter(refusal):
    content = "id,amount,note\n1,12,50,\n2,3,75,\n"
    assert "has 4 fields" in refusal(content, "id text, amount decimal(12,2), note text")


@pytest.mark.parametrize("row", ["A1,São Paulo,10.50,", '"A1","São Paulo",10.5,'])
def test_a_lone_row_may_end_in_a_spare_delimiter(read, row):
    assert read(f"order_id,city,amount\n{row}\n", COLUMNS).rows == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("order_id,city,amount\nA1,Rua A,10,\n", COLUMNS),
        ("id;street;note\nA1;Casa; fundos;\n", "id text, street text, note text"),
    ],
    ids=["house number", "texts"],
)
def test_a_lone_row_that_a_delimiter_may_have_shifted_is_ragged(refusal, content, columns):
    assert "has 4 fields" in refusal(content, columns)


def test_quotes_escaped_by_backslashes_are_read_where_nothing_else_fits(read):
    result = read('a,b\n1,"TV 32\\""\n2,"diz \\"oi\\", e sai"\n3,\\N\n', "b text")
    assert result.values == ['TV 32"', 'diz "oi", e sai', None]
    assert result.report.conventions["quote_escape"] == "backslash"
    assert read('a,b\n1,"C:\\dir\\"\n2,"x\\""y"\n', "b text").values == ["C:\\dir\\", 'x\\"y']


@pytest.mark.parametrize("other", ['"C:\\dir\\"', '"a\\\\b"', '"a""b"'])
def test_backslashes_that_may_mean_two_things_are_refused(refusal, other):
    assert "line 2" in refusal(f'a,b\n1,"5\\" cano"\n2,{other}\n', "b text")


def test_one_column_has_no_delimiter_to_guess(read):
    assert read("order_id\nA1\nA;2\n", "order_id text").values == ["A1", "A;2"]
    assert read("amount\n1,5\n\n2\n", "amount double").values == [1.5, 2]


def test_a_quote_inside_a_bare_value_is_text(read):
    assert read('a,b\n5" pipe,3" pipe\n', "a text, b text").rows == [('5" pipe', '3" pipe')]


def test_a_declared_delimiter_is_used_and_an_unknown_one_names_the_setting(read, refusal):
    content = CLEAN.replace(",", "§")
    assert read(content, COLUMNS, delimiter="§").rows == ROWS
    assert "format.delimiter" in refusal(content, COLUMNS)


def test_columns_bind_by_alias(read):
    result = read("Nº do Pedido\n7\n", "order_id text", aliases={"order_id": ("No do pedido",)})
    assert result.values == ["7"]


def test_a_missing_column_is_named_with_its_likely_spelling(refusal):
    assert 'no column amount (is it "amont"?)' in refusal(CLEAN.replace("amount", "amont"), COLUMNS)


def test_two_columns_may_not_claim_one_name(refusal):
    message = refusal("order_id,Order ID\n1,2\n", "order_id text")
    assert 'columns 1 ("order_id") and 2 ("Order ID") both claim to be order_id' in message


def test_undeclared_columns_are_kept_and_absent_ones_are_null(read):
    result = read('id,it\'s "new",x,x,\n1,"a""b",2,3,\n2,,,,\n3,,,,z\n', "id text, day date?")
    assert result.extras == [{'it\'s "new"': 'a"b', "x": "2", "x_4": "3"}, None, {"column_5": "z"}]
    assert result.report.extra_columns == ('it\'s "new"', "x", "x_4", "column_5")
    assert result.rows == [("1", None), ("2", None), ("3", None)]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl.gz", "a.parquet", "a.xlsx"])
def test_a_file_of_no_bytes_is_a_batch_of_no_rows(read, name):
    assert read(b"", COLUMNS, name).report.rows_loaded == 0


def test_a_header_alone_is_a_batch_of_no_rows(read):
    assert read("order_id,city,amount", COLUMNS).report.rows_loaded == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(CLEAN.encode())[:-12], "gzip data is damaged or cut short"),
        (b"PK\x03\x04 and so on", "a zip archive or a workbook"),
        ("A1,Natal,1\n", "no column order_id"),
        ("'order_id','city','amount'\n'A1','Natal',1\n", "quoted with apostrophes"),
    ],
)
def test_what_is_not_a_table_is_refused(refusal, content, message):
    assert message in refusal(content, COLUMNS)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (CLEAN + "A3," + "x" * 200 + ",1\n", {"max_line_bytes": 100}),
        (CLEAN + 'A3,"' + "x\n" * 200, {"max_line_bytes": 100}),
        (CLEAN, {"max_columns": 2}),
        (gzip.compress(CLEAN.encode() * 50), {"max_unpacked_bytes": 1000}),
    ],
)
def test_a_file_past_a_limit_is_refused_naming_it(refusal, content, limit):
    [name] = limit
    assert f"format.{name}" in refusal(content, COLUMNS, limits=Limits(**limit))


def test_long_lines_and_wide_tables_within_the_limits_load(read):
    note = "é" * 3_000_000
    assert read(f"id,note\n1,{note}\n2,b\n", "note text").values == [note, "b"]
    header = ",".join(f"c{number}" for number in range(1_990))
    result = read(f"{header}\n{','.join('1' * 1_990)}\n", "c7 integer")
    assert (result.values, len(result.extras[0])) == ([1], 1_989)


def test_odd_names_and_values_stay_text(read):
    names = [
        'o\'a "q".csv',
        "o*.csv",
        "o[1].csv",
        "o1.csv",
        "o?{{x}}.csv",
        "o\\1.csv",
        "id=9/o.csv",
    ]
    value = "=cmd()'); <script>{{ x }}*["
    result = read(
        {name: f"id,v\n{n},{value}\n" for n, name in enumerate(names)}, "id integer, v text"
    )
    loaded = dict(zip(result.files, result.rows, strict=True))
    assert loaded == {name: (number, value) for number, name in enumerate(names)}


def test_conventions_are_never_borrowed_from_another_file(read, refusal):
    files = {
        "a.csv": "id,day\n1,25/03/2026\n2,03/04/2026\n",
        "b.csv": "id,day\n1,03/25/2026\n2,03/04/2026\n",
    }
    assert read(files, "day date").values[1::2] == [date(2026, 4, 3), date(2026, 3, 4)]
    assert refusal(files | {"c.csv": "id,day\n1,03/04/2026\n"}, "day date").startswith(
        "c.csv line 2"
    )
