"""How each contender is installed, fed, run and asked for its KPIs.

The peers are spared what the product does beyond its declared checks: the checks on history,
freshness, emptiness and shrinking, the sources that are not connected, and the Parquet release.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

import duckdb

import audit_assets
from audit_assets.settings import DELIVERY_AUDIT, DataDir
from audit_assets.sql.quoting import literal
from audit_assets_tests.benchmarks.peers.extracts import day_of
from audit_assets_tests.benchmarks.peers.measuring import BenchmarkError, Cost, environment, measure

HERE = Path(__file__).resolve().parent
BENCH = HERE.parents[2] / ".bench"
KPIS = (
    "order_date, orders, delivered, canceled, late, flagged, revenue, loss_amount, "
    "cancellation_rate, on_time_rate"
)
VERSIONS = """
import importlib, importlib.metadata, json, sys
importlib.import_module(sys.argv[1])
print(json.dumps({name: importlib.metadata.version(name) for name in sys.argv[2:]}))
"""


class Contender:
    """One installation of the pipeline, with all of its state in `folder`."""

    name: str
    packages: tuple[str, ...]
    main_module: str
    python = Path(sys.executable)
    project: Path | None = None

    def __init__(self, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.variables = dict(variables or {})
        self.landing = folder / "landing" / "orders"
        self.runs = 0
        shutil.rmtree(folder, ignore_errors=True)
        if self.project:
            shutil.copytree(self.project, folder)
        self.landing.mkdir(parents=True)

    @classmethod
    def install(cls) -> None:
        """Whatever must be there before the first run."""

    @classmethod
    def prepare(cls) -> dict[str, str]:
        """Install it, bring its code into the page cache, and return its versions."""
        cls.install()
        command = [cls.python, "-I", "-c", VERSIONS, cls.main_module, *cls.packages]
        return json.loads(subprocess.check_output(command, env=environment({})))

    def receive(self, files: Sequence[Path]) -> None:
        # A hard link would change the file's ctime under the others, and they would hash it again.
        for file in files:
            (self.landing / file.name).symlink_to(file.resolve())

    def run(self) -> Cost:
        """One run, on the day after that of the newest file."""
        days = sorted(map(day_of, self.landing.iterdir()))
        as_of = days[-1] + timedelta(days=1)
        variables = self.variables | {"FIRST_DAY": str(days[0]), "AS_OF": str(as_of)}
        command = self.command(as_of)
        self.runs += 1
        os.sync()  # No run pays for the writes of the one before.
        return measure(command, self.folder / f"run-{self.runs}.log", variables)

    def command(self, as_of: date) -> list[str | Path]:
        raise NotImplementedError

    def kpis(self) -> list[tuple]:
        with duckdb.connect(self.folder / "warehouse.duckdb", read_only=True) as db:
            return db.execute(f"select {KPIS} from gold.daily_kpis order by all").fetchall()


class Product(Contender):
    name = "audit-assets"
    packages = ("audit-assets", "dagster", "duckdb")
    main_module = "dagster"

    @classmethod
    def install(cls) -> None:
        compileall.compile_dir(Path(audit_assets.__file__).parent, quiet=1)

    def command(self, as_of: date) -> list[str | Path]:
        places = ["--project", DELIVERY_AUDIT, "--data-dir", self.folder]
        return [self.python.with_name("audit-assets"), "run", *places, "--as-of", str(as_of)]

    def kpis(self) -> list[tuple]:
        return read_released_kpis(self.folder)


def read_released_kpis(data: Path) -> list[tuple]:
    """From the release, which is what its readers get."""
    files = literal(str(DataDir(data).current_release / "daily_kpis" / "*.parquet"))
    with duckdb.connect() as db:
        return db.execute(f"select {KPIS} from read_parquet({files}) order by all").fetchall()


class Peer(Contender):
    """Another tool, in an environment of its own. pip compiles its bytecode."""

    @classmethod
    def install(cls) -> None:
        requirements = HERE / "requirements" / f"{cls.name}.txt"
        home = cls.python.parents[1]
        installed = home / "installed.txt"
        if installed.exists() and installed.read_text() == requirements.read_text():
            return
        print(f"Installing {cls.name} in {home}", file=sys.stderr)
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        pip = [cls.python, "-m", "pip", "install", "--compile", "--disable-pip-version-check"]
        measure([*pip, "--requirement", requirements], home / "install.log", {})
        shutil.copy(requirements, installed)


class Dbt(Peer):
    name = "dbt"
    packages = ("dbt-core", "dbt-duckdb", "duckdb")
    main_module = "dbt.cli.main"
    python = BENCH / "envs" / name / "bin" / "python"
    project = HERE / "dbt_project"

    def command(self, as_of: date) -> list[str | Path]:
        return [self.python.with_name("dbt"), "build", "--profiles-dir", self.folder]


class SqlMesh(Peer):
    """With no new day to build, `sqlmesh run` returns without running a model or an audit."""

    name = "sqlmesh"
    packages = ("sqlmesh", "duckdb")
    main_module = "sqlmesh"
    python = BENCH / "envs" / name / "bin" / "python"
    project = HERE / "sqlmesh_project"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, {"SQLMESH_HOME": str(folder / "home")})

    def command(self, as_of: date) -> list[str | Path]:
        sqlmesh = self.python.with_name("sqlmesh")
        if self.runs:
            return [sqlmesh, "run", "--end", str(as_of - timedelta(days=1))]
        return [sqlmesh, "plan", "--auto-apply", "--no-prompts", "--execution-time", str(as_of)]


class Script(Contender):
    name = "script"
    packages = ("duckdb",)
    main_module = "duckdb"

    def command(self, as_of: date) -> list[str | Path]:
        return [self.python, "-I", HERE / "plain.py", str(as_of)]


CONTENDERS = {kind.name: kind for kind in (Product, Dbt, SqlMesh, Script)}


def verify(contenders: Sequence[Contender], orders: int) -> None:
    """Fail unless all hold the same daily KPIs, and those count this many orders."""
    first, *others = contenders
    expected = first.kpis()
    if (counted := sum(row[1] for row in expected)) != orders:
        raise BenchmarkError(f"{first.name} counts {counted:,} orders; the files hold {orders:,}.")
    for other in others:
        if (found := other.kpis()) != expected:
            raise BenchmarkError(
                f"The daily KPIs differ ({KPIS}).\n"
                f"{first.name}: {[row for row in expected if row not in found][:3]}\n"
                f"{other.name}: {[row for row in found if row not in expected][:3]}"
            )
