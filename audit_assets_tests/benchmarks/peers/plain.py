"""The orders pipeline as one DuckDB script: about the least that this design can cost.

    python plain.py AS_OF    (in a folder with landing/orders/)

It hashes new files, reads them as text, checks shapes, merges, audits only the new rows and
rewrites only the Parquet partitions that they touch. It has no orchestrator and no history.
"""

import hashlib
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import duckdb

TIMES = ("purchased_at", "approved_at", "shipped_at", "delivered_at", "promised_at", "updated_at")
TYPES = (
    dict.fromkeys(("order_id", "customer_id", "status"), "text")
    | dict.fromkeys(TIMES, "timestamp")
    | dict.fromkeys(("amount", "freight"), "decimal(18,2)")
)
SHAPES = {"timestamp": "{} like '____-__-__ __:__:__'", "decimal(18,2)": "{} like '%_.__'"}
STATUSES = {
    "created": ["criado", "criada", "novo", "new", "pending", "pendente"],
    "approved": ["aprovado", "aprovada", "paid", "pago"],
    "invoiced": ["faturado", "faturada"],
    "processing": ["processando", "em processamento", "em separação", "em separacao", "em preparo"],
    "shipped": ["enviado", "enviada", "despachado", "em trânsito", "em transito", "in transit"],
    "delivered": ["entregue"],
    "unavailable": ["indisponível", "indisponivel"],
    "canceled": ["cancelled", "cancelado", "cancelada"],
}
SPELLINGS = " ".join(
    f"when lower(trim(status)) in {(status, *synonyms)} then '{status}'"
    for status, synonyms in STATUSES.items()
)
STATUS = f"case when status in {tuple(STATUSES)} then status {SPELLINGS} end"
FLAGS = ("missing_delivery_date", "canceled_after_delivery", "timestamps_out_of_order")
LOST = "status in ('canceled', 'unavailable')"
NEW = "batch = getvariable('batch')"

# The last event's row is found first, so that only three narrow columns are grouped.
LATEST = f"""
with events as not materialized (
    select
        rowid as event, * replace ({STATUS} as status),
        coalesce(updated_at, greatest(purchased_at, approved_at, shipped_at, delivered_at))
            as event_at
    from bronze where {NEW}
),
stepped as not materialized (
    select *, list_position({list(STATUSES)}, status) as journey_step from events
)
select * exclude (event) from stepped
where event in (
    select arg_max(event, epoch_us(event_at) * 16 + journey_step) from stepped group by order_id
)
"""
OVERDUE = f"coalesce(status <> 'delivered' and not {LOST} and promised_at < as_of(), false)"
FACT = f"""
select
    * exclude (event_at, journey_step) replace (getvariable('batch') as batch),
    purchased_at::date as order_date,
    date_diff('day', order_date, delivered_at::date) as delivery_days,
    (amount + coalesce(freight, 0))::decimal(18, 2) as order_value,
    status = 'canceled' as is_canceled,
    if(status = 'delivered', delivered_at::date > promised_at::date, null) as is_late,
    {OVERDUE} as is_overdue,
    if({LOST}, coalesce(order_value, 0), 0)::decimal(18, 2) as loss_amount,
    status = 'delivered' and delivered_at is null as flag_missing_delivery_date,
    status = 'canceled' and delivered_at is not null as flag_canceled_after_delivery,
    coalesce(
        approved_at < purchased_at
        or shipped_at < greatest(purchased_at, approved_at)
        or delivered_at < greatest(purchased_at, approved_at, shipped_at),
        false
    ) as flag_timestamps_out_of_order
from silver
"""
TOUCHED = "order_date in (from touched)"
FINDINGS = " union all ".join(
    f"select order_id, '{flag}' as flag, order_date, status, order_value "
    f"from gold.fact_orders where flag_{flag} and {TOUCHED}"
    for flag in FLAGS
)
KPIS = f"""
select
    order_date,
    count(*) as orders,
    count(*) filter (status = 'delivered') as delivered,
    count(*) filter (is_canceled) as canceled,
    count(*) filter (is_late) as late,
    count(*) filter (flag_{" or flag_".join(FLAGS)}) as flagged,
    coalesce(sum(order_value) filter (not {LOST}), 0)::decimal(18, 2) as revenue,
    sum(loss_amount)::decimal(18, 2) as loss_amount,
    canceled / orders as cancellation_rate,
    count(*) filter (not is_late) / nullif(count(is_late), 0) as on_time_rate
from gold.fact_orders where {TOUCHED} group by order_date
"""


def main(as_of: date) -> None:
    with duckdb.connect("warehouse.duckdb") as db:
        db.execute("set enable_progress_bar = false; set preserve_insertion_order = false; begin")
        db.execute(f"create temp macro as_of() as date '{as_of}'")
        create_tables(db)
        if load(db):
            merge(db)
        build_gold(db)
        db.execute("commit")
        export(db)


def create_tables(db) -> None:
    columns = ", ".join(f"{name} {kind}" for name, kind in TYPES.items())
    db.execute(f"""
        create schema if not exists gold;
        create sequence if not exists batches;
        set variable batch = nextval('batches');
        create table if not exists files (stamp text, sha256 text);
        create table if not exists bronze ({columns}, batch bigint);
        create table if not exists silver as {LATEST} limit 0;
        create table if not exists gold.fact_orders as {FACT} limit 0;
        create temp table touched (order_date date);
        create table if not exists gold.order_findings as {FINDINGS} limit 0;
        create table if not exists gold.daily_kpis as {KPIS} limit 0;
    """)


def load(db) -> bool:
    """Append the files whose content is new, and say whether there were any."""
    known = dict(db.execute("from files").fetchall())
    unseen = [
        file for file in sorted(Path("landing/orders").glob("*.csv")) if stamp(file) not in known
    ]
    with ThreadPoolExecutor() as pool:
        digests = dict(zip(unseen, pool.map(sha256, unseen), strict=True))
    if digests:
        rows = ", ".join(f"('{stamp(file)}', '{digest}')" for file, digest in digests.items())
        db.execute(f"insert into files values {rows}")
    new = {digest: str(file) for file, digest in digests.items() if digest not in known.values()}
    if not new:
        return False
    values = ", ".join(
        f"case when {name} is null or {SHAPES[kind].format(name)} then {name}::{kind} "
        f"else error('{name} is not a {kind}: ' || {name}) end"
        if kind in SHAPES
        else name
        for name, kind in TYPES.items()
    )
    db.execute(f"""
        insert into bronze select {values}, getvariable('batch')
        from read_csv({list(new.values())}, header = true, auto_detect = false,
                      columns = {dict.fromkeys(TYPES, "text")})
    """)
    holds(
        db,
        f"bronze where {NEW}",
        "order_id is not null and purchased_at is not null",
        f"{STATUS} is not null",
        "coalesce(amount, 0) >= 0 and coalesce(freight, 0) >= 0",
    )
    return True


def merge(db) -> None:
    db.execute(f"""
        merge into silver using ({LATEST}) as latest using (order_id)
        when matched
            and (latest.event_at, latest.journey_step) >= (silver.event_at, silver.journey_step)
            then update
        when not matched then insert
    """)
    holds(db, f"silver where {NEW}", "status is not null and purchased_at is not null")
    is_unique(db, f"silver where order_id in (select order_id from silver where {NEW})", "order_id")
    agree(db, f"count(*) from (from bronze where {NEW}) anti join silver using (order_id)", "0")


def build_gold(db) -> None:
    moved = "order_id in (from moved)"
    db.execute(f"""
        create temp table moved as
            select order_id from silver where {NEW}
            union all select order_id from gold.fact_orders where is_overdue <> {OVERDUE}
    """)
    if not db.execute("from moved limit 1").fetchall():
        return
    db.execute(f"""
        insert into touched select distinct order_date from gold.fact_orders where {moved};
        delete from gold.fact_orders where {moved};
        insert into gold.fact_orders {FACT} where {moved};
        insert into touched select distinct order_date from gold.fact_orders where {NEW};
        delete from gold.order_findings where {TOUCHED};
        insert into gold.order_findings {FINDINGS};
        delete from gold.daily_kpis where {TOUCHED};
        insert into gold.daily_kpis {KPIS};
    """)
    fact, days = f"gold.fact_orders where {NEW}", f"gold.fact_orders where {TOUCHED}"
    findings, kpis = f"gold.order_findings where {TOUCHED}", f"gold.daily_kpis where {TOUCHED}"
    is_unique(db, fact, "order_id")
    holds(db, fact, "status is not null", "coalesce(order_value, 0) >= 0", "loss_amount >= 0")
    agree(
        db,
        f"count(*), sum(order_value) from {fact}",
        f"count(*), sum(amount + coalesce(freight, 0)) from silver where {moved}",
    )
    is_unique(db, findings, "order_id, flag")
    holds(db, findings, "order_date is not null")
    raised = " + ".join(f"count(*) filter (flag_{flag})" for flag in FLAGS)
    agree(db, f"count(*) from {findings}", f"{raised} from {days}")
    is_unique(db, kpis, "order_date")
    holds(
        db,
        kpis,
        "late <= delivered and delivered + canceled <= orders and flagged <= orders",
        "cancellation_rate between 0 and 1 and coalesce(on_time_rate, 0) between 0 and 1",
    )
    agree(
        db,
        f"sum(orders), sum(loss_amount), sum(revenue) from {kpis}",
        f"count(*), sum(loss_amount), sum(if({LOST}, 0, order_value)) from {days}",
    )


def export(db) -> None:
    days = db.execute("select distinct order_date from touched").fetchall()
    if not days:
        return
    Path("published").mkdir(exist_ok=True)
    for (day,) in days:
        shutil.rmtree(f"published/fact_orders/order_date={day}", ignore_errors=True)
    db.execute(f"""
        copy (from gold.fact_orders where {TOUCHED}) to 'published/fact_orders'
            (format parquet, partition_by order_date, overwrite_or_ignore);
        copy gold.order_findings to 'published/order_findings.parquet';
        copy gold.daily_kpis to 'published/daily_kpis.parquet';
    """)


def holds(db, rows: str, *conditions: str) -> None:
    counts = ", ".join(f"count(*) filter (({condition}) is not true)" for condition in conditions)
    failures = db.execute(f"select {counts} from {rows}").fetchone()
    for condition, count in zip(conditions, failures, strict=True):
        if count:
            sys.exit(f"{count} rows of {rows} break: {condition}")


def is_unique(db, rows: str, key: str) -> None:
    if db.execute(f"select 1 from {rows} group by {key} having count(*) > 1 limit 1").fetchall():
        sys.exit(f"{key} repeats in {rows}")


def agree(db, here: str, there: str) -> None:
    if db.execute(f"select {here} except select {there}").fetchall():
        sys.exit(f"{here} differs from {there}")


def stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


if __name__ == "__main__":
    main(date.fromisoformat(sys.argv[1]))
