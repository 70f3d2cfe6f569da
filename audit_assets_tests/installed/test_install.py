import json
import shutil
import sys
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request

import pytest

from audit_assets_tests.installed.browser import fetch, serving
from audit_assets_tests.installed.conftest import CHECKOUT, shipped
from audit_assets_tests.release import shop

pytestmark = pytest.mark.installed

PAGE = CHECKOUT.joinpath("docs/install.md").read_text()
EMBEDDING = PAGE.split("```python\n")[1].split("```")[0]
GIT_REQUIREMENT = PAGE.split('pip install "')[1].split('"')[0]


def test_the_wheel_has_every_file_and_every_command_starts(elsewhere):
    (package,) = elsewhere.bin.parent.glob("lib/*/site-packages/audit_assets")
    assert Path("py.typed") in shipped(package)
    assert shipped(package) == elsewhere.source_files
    usage = elsewhere.run("audit-assets")
    assert "Try `audit-assets demo`" in usage
    listed = usage.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in (line.split()[0] for line in listed.splitlines() if line[2] != " "):
        assert "Usage:" in elsewhere.run("audit-assets", name, "--help")


def test_a_copy_made_by_init_reads_the_same_data_folder(demo):
    demo.run("audit-assets", "init", "mine")
    code = (
        "import audit_assets as a; print(len(a.read('bronze.customers', data_dir='../data')) > 0)"
    )
    assert demo.run("python", "-c", code, cwd=demo.folder / "mine") == "True\n"


def test_it_installs_from_a_git_url(elsewhere, tmp_path):
    """It borrows the dependencies, which the wheel's installation has already proved."""
    repository, git = tmp_path / "repository", shutil.which("git")
    shutil.copytree(CHECKOUT / "audit_assets", repository / "audit_assets")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, repository)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        elsewhere.run(git, *step, cwd=repository)
    site, folder = tmp_path / "site", tmp_path / "empty"
    requirement = GIT_REQUIREMENT.replace("/path/to/audit-assets", quote(str(repository)))
    elsewhere.run("pip", "install", "--no-deps", "--target", site, requirement)
    assert shipped(site / "audit_assets") == shipped(repository / "audit_assets")
    folder.mkdir()
    for arguments in (["init", str(folder), "--empty"], ["validate"], ["report"]):
        elsewhere.run("python", "-m", "audit_assets", *arguments, "--project", folder,
                      "--data-dir", folder / "data", cwd=site)  # fmt: skip
    assert "no numbers yet" in (folder / "data" / "report.html").read_text(encoding="utf-8")


def test_the_documented_embedding_runs_with_a_process_for_each_asset(elsewhere, workspace):
    workspace.copy_delivery_audit()
    workspace.land("orders/a.csv", "order_id,status,purchased_at", "a,canceled,2026-03-01 10:00:00")
    workspace.run().good()
    workspace.land("orders/b.csv", "order_id,status,purchased_at", "b,canceled,2026-03-01 11:00:00")
    (workspace.root / "definitions.py").write_text(EMBEDDING)
    (workspace.root / "project").rename(workspace.root / "shop")
    chain = "bronze/orders,silver/orders,silver/order_items,silver/payments,gold/fact_orders"
    arguments = ("-f", "definitions.py", "--select", f"{chain},canceled_orders")
    (workspace.root / "dagster.yaml").write_text("telemetry: {enabled: false}")
    home = str(workspace.root)
    elsewhere.run("dagster", "asset", "materialize", *arguments, cwd=home, DAGSTER_HOME=home)
    assert (workspace.root / "canceled.csv").read_text().split() == ["order_id", "a", "b"]


@pytest.mark.parametrize("tool", ["dagster", "dg"])
def test_dagsters_own_commands_serve_the_checkout(tool, workspace):
    shop.declare(workspace)
    for name in ("pyproject.toml", "dagster.yaml", "workspace.yaml"):
        shutil.copy(CHECKOUT / name, workspace.root)
    (workspace.root / "audit_assets").symlink_to(CHECKOUT / "audit_assets")
    (workspace.root / "user.toml").write_text("[cli.telemetry]\nenabled = false\n")
    tools = Path(sys.executable).parent
    environment = workspace.environment(
        DG_CLI_CONFIG=str(workspace.root / "user.toml"), DAGSTER_DG_UPDATE_CHECK_ENABLED="false"
    )
    environment["PATH"] = f"{tools}:{environment['PATH']}"
    with serving([tools / tool, "dev"], workspace.root, environment) as address:
        query = json.dumps({"query": "{ assetNodes { assetKey { path } } }"}).encode()
        answer = fetch(Request(f"{address}/graphql", query, {"Content-Type": "application/json"}))
    assert {"assetKey": {"path": ["gold", "takings"]}} in json.loads(answer)["data"]["assetNodes"]
