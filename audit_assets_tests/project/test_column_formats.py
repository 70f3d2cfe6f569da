"""A column's own `format` and `null_values`, as they are declared."""

import pytest

from audit_assets.project.model.formats import Format
from audit_assets_tests.project.shop import SOURCES, load, problems


def on_sold_at(keys):
    return {SOURCES: ("data_type: timestamp}", f"data_type: timestamp, {keys}}}")}


def test_null_values_mean_the_same_beside_format_and_inside_it(tmp_path):
    beside, inside, plain = (
        load(tmp_path, on_sold_at(keys)).tables["bronze.sales"]
        for keys in (
            "null_values: ['?', 0], format: {timezone: UTC}",
            "format: {null_values: ['?', 0], timezone: UTC}",
            "format: {}",
        )
    )
    assert beside.columns[1].format == Format(timezone="UTC", null_values=("?", "0"))
    assert beside.code_version == inside.code_version != plain.code_version
    assert plain.code_version == load(tmp_path).tables["bronze.sales"].code_version


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("format: {encoding: cp850}", "format.encoding concerns the whole file"),
        ("format: {time_zone: UTC}", '"timezone"'),
        ("format: {timezone: Mars}", "a time zone such as"),
        ("format: {decimal: ','}", "would do nothing on a column of type timestamp"),
        ("format: '%d/%m/%Y'", "a mapping"),
        ("null_values: a, format: {null_values: b}", "written twice"),
    ],
)
def test_a_mistake_in_a_column_s_format_is_named(tmp_path, keys, message):
    [problem] = problems(tmp_path, on_sold_at(keys))
    assert message in problem
