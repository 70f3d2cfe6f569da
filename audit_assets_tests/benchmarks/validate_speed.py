"""Times `audit-assets validate`, as a whole process, on a synthetic project.

python -m audit_assets_tests.benchmarks.validate_speed [MODELS]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from audit_assets_tests.project.shop import write

MACRO = "{% macro cents(column) %}cast({{ column }} * 100 as bigint){% endmacro %}"
MODEL = """\
{{ config(materialized='incremental', unique_key='sale_id', tags=['step_NUMBER']) }}
select sale_id, sold_at, total,
{% for state in var('states') %}  {{ cents('total') }} as cents_{{ state }},{% endfor %}
  {{ as_of | literal }} as seen_date
from {{ changes(ref('PARENT')) }}
{% if is_incremental() %}where total > {{ var('floor') }} + NUMBER{% endif %}
"""
PROPERTIES = """\
models:
  - name: step_NUMBER
    description: One row per sale.
    columns:
      - name: sale_id
        data_tests: [unique, not_null, {relationships: {to: "ref('PARENT')", field: sale_id}}]
      - name: total
        data_tests: [not_null, {accepted_range: {min_value: 0, error_if: ">1%"}}]
    data_tests:
      - expression: "total < {{ var('floor') }} + 1000 + NUMBER"
"""


def main(models: int) -> None:
    files = {"macros/cents.sql": MACRO}
    for number in range(models):
        parent = f"step_{number // 2}" if number else "latest"
        for suffix, text in (("sql", MODEL), ("yml", PROPERTIES)):
            filled = text.replace("NUMBER", str(number)).replace("PARENT", parent)
            files[f"models/silver/step_{number}.{suffix}"] = filled
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), files)
        command = [Path(sys.executable).with_name("audit-assets"), "validate", "--project", folder]
        walls = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            walls.append(time.perf_counter() - start)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = (usage.ru_utime + usage.ru_stime) / len(walls)
    print(f"{models} models: {median(walls):.2f} s (median of {len(walls)}), {cpu:.2f} s of CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
