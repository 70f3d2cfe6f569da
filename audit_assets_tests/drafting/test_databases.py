"""`add-source --database`: from a URL to a trusted table."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from audit_assets_tests.ingest.extractors.conftest import empty_erp, mariadb  # noqa: F401
from audit_assets_tests.ingest.extractors.erp import run_after

pytestmark = pytest.mark.slow
README = Path(__file__).parents[2] / "README.md"


def create_orders(erp):
    time = "datetime" if erp.kind == "mysql" else "timestamp"
    erp.execute(
        "create table orders (id integer primary key, zip varchar(9), total decimal(10,2), "
        f"freight double precision, items integer, created_at {time}, updated_at {time})",
        "insert into orders values "
        "(1, '01310', 10.50, 1.1, 2, '2026-02-02 10:00:00', '2026-02-02 10:00:00'), "
        "(2, '22041', 99.90, 0.25, 1, '2026-02-02 11:00:00', '2026-02-02 12:00:00')",
    )


@pytest.mark.parametrize("empty_erp", ["sqlite", "postgres", "mariadb"], indirect=True)
def test_a_table_with_a_key_and_a_time_of_change_is_mirrored(workspace, empty_erp):  # noqa: F811
    create_orders(empty_erp)
    workspace.write("README.md", "A project with no table yet.")
    result = workspace.invoke("add-source", "--database", empty_erp.url, "--table", "orders")
    assert result.exit_code == 0, result.output
    (source,) = yaml.safe_load((workspace.project_dir / "models/bronze/orders.yml").read_text())[
        "sources"
    ]
    assert source["config"] == {
        "from": {
            "database": "{{ env_var('ERP_URL') }}",
            "table": "orders",
            "cursor": "updated_at",
            "key": "id",
            "lookback": "1h",
            "reconcile": ["total", "freight"],
        },
        "event_time": ["created_at"],
    }
    types = [column["data_type"] for column in source["columns"]]
    assert types == [
        "text",
        "text",
        "decimal(10,2)",
        "decimal(18,2)",
        "integer",
        *["timestamp"] * 2,
    ]
    run_after(workspace, 0).good()
    empty_erp.execute("update orders set total = 11 where id = 1")
    assert run_after(workspace, 0, hour=7).good()["bronze.orders"].rows == 2
    assert (
        workspace.value("select total from bronze.orders where id = '1' order by _batch_id desc")
        == 11
    )


@pytest.mark.parametrize("empty_erp", ["postgres"], indirect=True)
def test_a_password_is_neither_written_nor_shown(workspace, empty_erp):  # noqa: F811
    empty_erp.execute('create table "Lojas" (nome text)', "insert into \"Lojas\" values ('Centro')")
    workspace.write("README.md", "A project with no table yet.")
    url = re.sub(
        r"//(\w+)(:[^@]*)?@", lambda found: f"//{found[1]}{found[2] or ':s3gredo'}@", empty_erp.url
    )
    password, url = (
        re.search(r":([^:@]*)@", url)[1],
        f"{url}{'&' if '?' in url else '?'}application_name=a",
    )
    missing = workspace.invoke("add-source", "--database", url, "--table", "Loja")
    assert (missing.exit_code, "Lojas" in missing.output) == (2, True)
    result = workspace.invoke("add-source", "--database", url, "--table", "Lojas")
    text = (workspace.project_dir / "models/bronze/lojas.yml").read_text()
    assert "export LOJAS_URL=" in result.output and "env_var('LOJAS_URL')" in text
    assert "Each run pulls the whole table" in text
    assert password not in text + result.output + missing.output


@pytest.mark.parametrize("empty_erp", ["postgres"], indirect=True)
def test_the_readmes_three_commands_give_a_trusted_table(tmp_path, empty_erp):  # noqa: F811
    create_orders(empty_erp)
    (commands,) = re.findall(
        r"```sh\n([^`]*add-source[^`]*)```", README.read_text(encoding="utf-8")
    )
    assert len(commands.splitlines()) == 3
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AUDIT_ASSETS_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    script = f"{commands}audit-assets report\naudit-assets query 'select sum(total) from orders'"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "110.40" in done.stdout) == (0, True), done.stdout + done.stderr
    verdict = (tmp_path / "data/report.html").read_text(encoding="utf-8").partition("</section>")[0]
    assert "Agrees with public.orders in its database as of" in verdict


@pytest.mark.parametrize("empty_erp", ["postgres"], indirect=True)
def test_a_numeric_with_no_bounds_keeps_every_digit(workspace, empty_erp):  # noqa: F811
    empty_erp.execute(
        "create table parcels (weight numeric, ratio numeric)",
        "insert into parcels values (12345678901234567890.5, 12345678901234567890.5), "
        "(0.25, 0.12345678901234567890123)",
    )
    workspace.write("README.md", "A project with no table yet.")
    workspace.invoke("add-source", "--database", empty_erp.url, "--table", "parcels")
    draft = (workspace.project_dir / "models/bronze/parcels.yml").read_text()
    columns = yaml.safe_load(draft)["sources"][0]["columns"]
    assert [column["data_type"] for column in columns] == ["decimal(38,9)", "text"]
    assert "No decimal holds all of its digits" in draft
