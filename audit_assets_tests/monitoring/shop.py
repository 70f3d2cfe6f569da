"""A small project, and runs of it told straight to the journal at given times."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from audit_assets.errors import Origin
from audit_assets.monitoring.alerts import NotifyResult, notify
from audit_assets.monitoring.deadlines import DAEMON
from audit_assets.monitoring.trust import Trust, assess_trust
from audit_assets.outcomes import RELEASE, Outcome, RuleResult, Status, Verdict
from audit_assets.project.model.tables import Ages, Freshness, Model, Project, Source
from audit_assets.release.writing import write_manifest
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import Release, ReleasedTable

HOUR = timedelta(hours=1)
MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)
MONDAY = datetime(2026, 3, 2, 6, tzinfo=UTC)
DAILY = Freshness(Ages(26 * HOUR, 50 * HOUR))
DUPLICATES = RuleResult("unique", "grain", Verdict.FAILED, "2 keys repeat.", 2, "Mend the join.")
ORDERS, SILVER, FACTS, KPIS = "bronze.orders", "silver.orders", "gold.facts", "gold.kpis"


def source(name="orders", **more) -> Source:
    return Source(
        **{"layer": "bronze", "name": name, "origin": Origin("sources.yml", 2), "freshness": DAILY}
        | more
    )


def model(key, *inputs, **more) -> Model:
    layer, name = key.split(".")
    fixed = {"layer": layer, "name": name, "origin": Origin(f"{name}.sql"), "inputs": inputs}
    return Model(**fixed | {"path": Path(f"{name}.sql"), "code": "", "freshness": DAILY} | more)


def project_of(*tables, **more) -> Project:
    return Project(name="shop", root=Path("/nowhere"), tables={t.key: t for t in tables}, **more)


def chain(each=None, **more) -> Project:
    """One source, its Silver, and two released tables side by side."""
    each = each or {}
    return project_of(
        source(**each),
        model(SILVER, ORDERS, **each),
        model(FACTS, SILVER, release=True, **each),
        model(KPIS, SILVER, release=True, **each),
        **more,
    )


@dataclass
class Shop:
    project: Project
    data: DataDir
    journal: Journal
    have: dict[str, Outcome] = field(default_factory=dict)
    runs: int = 0

    def start(self, at: datetime) -> str:
        self.runs += 1
        self.journal.run_started(f"run{self.runs}", at, at + self.project.run_deadline)
        self.data.root.mkdir(exist_ok=True)
        self.data.warehouse.write_text("tables")
        return f"run{self.runs}"

    def build(self, run, key, at, *, new=True, results=(), status=None, **more) -> bool:
        last = self.have.get(key, Outcome(key, Status.UNCHANGED, at))
        outcome = replace(last, status=Status.UNCHANGED, at=at, results=tuple(results))
        if status or any(result.blocks for result in results):
            outcome = replace(outcome, status=status or Status.BLOCKED, **more)
        else:
            if new:
                grown = {"rows": last.rows + 10, "version": last.version + 1, "data_at": at}
                outcome = replace(outcome, status=Status.PUBLISHED, **grown | more)
            self.have[key] = outcome
        self.journal.record(run, outcome)
        return outcome.status.is_good

    def release(self, run: str, at: datetime) -> None:
        tables = {}
        for table in self.project.released:
            (self.data.current_release / table.name).mkdir(parents=True, exist_ok=True)
            (self.data.current_release / table.name / "rows.parquet").write_text("rows")
            version = self.have[table.key].version
            tables[table.key] = ReleasedTable(
                **dict.fromkeys(("snapshot", "data_at", "valid_until")),
                **{"name": table.name, "rows": 10, "version": version, "epoch": "", "columns": {}},
                checks=(),
                files={"rows.parquet": 4},
            )
        head = {"project": self.project.name, "release": run, "folder": self.data.current_release}
        write_manifest(Release(**head, published_at=at, valid_until=None, tables=tables))
        self.journal.record(run, Outcome(RELEASE, Status.PUBLISHED, at, version=1))

    def run(self, at: datetime, results=None, *, new=True) -> NotifyResult:
        """A whole run as Dagster makes it: what lies below a failure is skipped."""
        run, skipped = self.start(at), set()
        for key in self.project.tables:
            own = (results or {}).get(key, ())
            if key not in skipped and not self.build(run, key, at, new=new, results=own):
                skipped.update([key, *self.project.descendants(key)])
        if self.project.released and not skipped:
            self.release(run, at)
        self.journal.run_ended(run, at, not skipped)
        return self.notify(at)

    def with_daemon(self) -> "Shop":
        """As if a daemon and its sensors were alive throughout."""
        self.journal.beat(DAEMON, MONDAY, 9999 * DAY)
        return self

    def notify(self, now: datetime) -> NotifyResult:
        return notify(self.project, self.journal, now)

    def trust(self, now: datetime) -> Trust:
        return assess_trust(self.project, self.data, now)

    def states(self, now: datetime) -> list[str]:
        return [table.state for table in self.trust(now).tables.values()]


def write_project(root: Path, settings: str = "", each: str = "") -> Path:
    """A source and a released model on disk. `each` is one more config line for both."""
    config = f"  +freshness: {{warn_after: 26h, error_after: 50h}}\n  {each}\n"
    files = {
        "audit_project.yml": f"name: shop\nsources:\n{config}models:\n{config}{settings}\n",
        "models/bronze/orders.yml": (
            "sources:\n  - name: orders\n    columns:\n      - {name: id, data_type: text}\n"
        ),
        "models/gold/facts.sql": "select distinct id from {{ source('orders') }}",
        "models/gold/facts.yml": (
            "models:\n  - name: facts\n    config: {unique_key: id, release: true}\n"
        ),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
