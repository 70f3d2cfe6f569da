"""Makes random selects out of steps that all take and give the same five columns.

A select is a `string.Template`, which is filled in once for the product and once for the oracle:

    $input            the model's input, perhaps as changes() or filtered by is_affected()
    $whole            all of that input
    $returns          a second source, as changes() if the input is
    $stores           a snapshot source
    $fx, $file        an outside table and an outside file
    $floor, $bumped   a var, and the call of a Jinja macro

In a step, `$r` is the step before it, under the alias `r`.
"""

import re
from dataclasses import dataclass
from enum import Flag, auto
from string import Template

COLUMNS = ("id", "sale", "sold_on", "store", "amount")
ALL = ", ".join(COLUMNS)


class Is(Flag):
    """What is true of a step. The generator needs this to write only models that are correct."""

    NOTHING = 0
    MONOTONE = auto()
    """While its inputs only gain rows, so does it. Otherwise no is_incremental() filter fits."""
    LOCAL = auto()
    """It moves no row to another key, and no join lets one key's rows reach another's."""
    UNIQUE = auto()
    """Ids that were unique and not null stay so."""
    TRACEABLE = auto()
    """A row's id is that of the input's row which it was made of."""
    PORTABLE = auto()
    """PostgreSQL and Trino can run it."""


PLAIN = Is.MONOTONE | Is.LOCAL | Is.UNIQUE | Is.TRACEABLE
COMBINING = Is.LOCAL | Is.UNIQUE
ANYWHERE = Is.PORTABLE


def _amount(expression, rest="", source="$r"):
    kept = "r.id, r.sale, r.sold_on, r.store"
    return f"select {kept}, cast({expression} as bigint) as amount from {source} {rest}"


def _rows(rest, source="$r"):
    return f"select r.id, r.sale, r.sold_on, r.store, r.amount from {source} {rest}"


def _grouped(by, total, clause=None):
    items = (name if name in by else f"min({name}) as {name}" for name in COLUMNS[:-1])
    clause = ", ".join(by) if clause is None else clause
    grouping = f"group by {clause}" if clause else "having count(*) > 0"
    return f"select {', '.join(items)}, cast({total} as bigint) as amount from $r {grouping}"


_ORDER = "order by r.id, r.sale, r.sold_on, r.store, r.amount"
_ON_STORE = "$stores as s on s.store = r.store"
_HALVES = "select id * 2 as id, sale, sold_on, store, amount from $r union all select id * 2 + 1, "
_UNMATCHED = (
    "select coalesce(r.id, -s.rate) as id, coalesce(r.sale, 0) as sale, "
    "coalesce(r.sold_on, date '2026-03-01') as sold_on, s.store, r.amount from "
)

ROW_BY_ROW = [
    (_rows(""), PLAIN | ANYWHERE),
    (_rows("where r.amount > $floor"), PLAIN | ANYWHERE),
    (_rows("where r.store is distinct from 'south'"), PLAIN | ANYWHERE),
    (_rows("where r.id % 3 <> 0 or r.store like 'n%'"), PLAIN | ANYWHERE),
    (_amount("$bumped"), PLAIN | ANYWHERE),
    (_amount("case when r.store is null then 0 else r.amount * 2 end"), PLAIN | ANYWHERE),
    (_amount("nullif(r.amount, 3) + length('sum(x) over () -- now()')"), PLAIN | ANYWHERE),
    (_amount("list_sum(list_transform([1, r.amount], lambda x: x + 1))"), PLAIN),
    (_amount("fdiv(r.amount, 2) + r.amount.abs()"), PLAIN),
    ("select * from $r", PLAIN | ANYWHERE),
    ("from $r", PLAIN),
    ("from $r select r.* order by amount", PLAIN),
    ("select * replace (amount + 1 as amount) from $r", PLAIN),
    ("select * exclude (amount), amount - 1 as amount, from $r", PLAIN),
    ("select columns('^(?i)(id|sale|sold_on|store|amount)$$') from $r", PLAIN),
    ("select #1 as id, #2 as sale, #3 as sold_on, #4 as store, #5 as amount from $r", PLAIN),
    ('select "id", "sale", r."sold_on", "r"."store", amount: "amount" from $r', PLAIN),
    ("select unnest(r) from (select id, sale, sold_on, store, amount from $r) as r", PLAIN),
    (
        "select id, sale, sold_on + 1 as sold_on, store, amount from $r",
        PLAIN & ~Is.LOCAL | ANYWHERE,
    ),
    (
        "select id, sale % 3 as sale, sold_on, nullif(store, 'east') as store, amount from $r",
        PLAIN & ~Is.LOCAL | ANYWHERE,
    ),
    ("select id, sale, sold_on, store, unnest([amount, 1]) as amount from $r", PLAIN & ~Is.UNIQUE),
    (_rows(", range(2)"), PLAIN & ~Is.UNIQUE),
    (_HALVES + "sale, sold_on, store, -amount from $r", Is.MONOTONE | Is.UNIQUE | ANYWHERE),
    (
        _HALVES + "sale, sold_on, store, amount from $returns as t",
        Is.MONOTONE | Is.UNIQUE | ANYWHERE,
    ),
    (
        "select * from $r where id % 2 = 0 union all by name "
        "select amount, store, sold_on, sale, id from $r where id % 2 <> 0",
        PLAIN,
    ),
]

LOOKUPS = [
    (_amount("r.amount * s.rate", f"join {_ON_STORE}"), PLAIN | ANYWHERE),
    (_amount("r.amount * s.rate", f"left outer join {_ON_STORE}"), PLAIN | ANYWHERE),
    (_amount("r.amount + rate", "inner join $stores as s using (store)"), PLAIN | ANYWHERE),
    (_amount("rate", "natural left join (select store, rate from $stores as t) as s"), PLAIN),
    (_amount("s.rate", ", $stores as s where s.store = r.store"), PLAIN | ANYWHERE),
    (_amount("s.rate", "on s.store = r.store", "$stores as s right join $r"), PLAIN | ANYWHERE),
    (_amount("s.rate", "asof left join $stores as s on r.amount >= s.rate"), PLAIN),
    (_amount("x", ", lateral (select r.amount + max(s.rate) as x from $stores as s) as l"), PLAIN),
    (_amount("(select sum(s.rate) from $stores as s where s.store <> r.store)"), PLAIN),
    (_amount("v.x", "join (values (0, 5), (1, 7)) as v (k, x) on v.k = r.id % 2"), PLAIN),
    (_rows(f"semi join {_ON_STORE}"), PLAIN),
    (_rows(f"anti join {_ON_STORE}"), PLAIN),
    (_rows("where r.store in (select store from $stores as s)"), PLAIN | ANYWHERE),
    (_rows("cross join $stores as s"), PLAIN & ~Is.UNIQUE | ANYWHERE),
    (_rows("where r.sale not in (select sale from $returns as t)"), COMBINING | ANYWHERE),
    (_amount("t.amount", "left join $returns as t on t.sale = r.sale"), Is.LOCAL | ANYWHERE),
    (_UNMATCHED + f"$r right join {_ON_STORE}", Is.NOTHING | ANYWHERE),
    (_UNMATCHED + f"$r full outer join {_ON_STORE}", Is.NOTHING | ANYWHERE),
    (_UNMATCHED + "$stores as s left join $r on s.store = r.store", Is.NOTHING | ANYWHERE),
    (_amount("r.amount * f.rate", ", $fx as f"), PLAIN),
    (_amount("r.amount + (select rate from $fx)"), PLAIN),
    (_amount("r.amount * f.rate", "cross join $file as f"), PLAIN),
    (_amount("r.amount + f.rate", "join read_csv($file) as f on true"), PLAIN),
    (_amount("raw.scaled(r.amount)"), PLAIN),
]

ACROSS_ROWS = [
    *(
        (_grouped(by, total), COMBINING | ANYWHERE)
        for by in (["sale"], ["sold_on"], ["store"], ["sold_on", "store"], [])
        for total in ("sum(amount)", "count(*)")
    ),
    (_grouped(["sold_on"], "max(amount) filter (store <> 'north')", "all"), COMBINING),
    (_grouped(["sale"], "len(list(amount))", "2"), COMBINING),
    (_grouped(["sold_on"], "count(distinct sale)", "rollup (sold_on)"), Is.LOCAL),
    (_grouped(["store"], "count(*)", "grouping sets ((store), ())"), Is.LOCAL),
    (_grouped([], "floor(wavg(amount, sale + 1) + 0.001)"), COMBINING),
    *(
        (_amount(f"{call} over ({window})"), COMBINING | ANYWHERE)
        for call, window in (
            ("sum(r.amount)", ""),
            ("count(*)", "partition by r.sold_on"),
            ("count(*)", "partition by 1"),
            ("max(r.amount)", "partition by r.store, r.sale"),
            ("row_number()", f"partition by r.sale {_ORDER}"),
            ("lag(r.amount)", _ORDER),
        )
    ),
    (
        _amount("count(*) over (partition by s.id)", "cross join (select 1 as id) as s"),
        COMBINING | ANYWHERE,
    ),
    (_amount("rank() over w", "window w as (partition by r.sold_on order by r.id)"), COMBINING),
    (_rows(f"qualify row_number() over (partition by r.sale {_ORDER}) = 1"), COMBINING),
    (f"select distinct on (r.store) * from $r {_ORDER}", COMBINING),
    (f"select distinct on (r.sold_on) * from $r {_ORDER} desc", COMBINING),
    ("select distinct * from $r", PLAIN & ~Is.TRACEABLE | ANYWHERE),
    ("select distinct sale as id, sale, sold_on, store, sale as amount from $r", Is.MONOTONE),
    (_rows(f"{_ORDER} limit 4"), COMBINING | ANYWHERE),
    (_rows(f"{_ORDER} offset 1"), COMBINING),
    (_amount("r.amount - (select min(amount) from $r)"), COMBINING | ANYWHERE),
    (_amount("(select count(*) from $whole as w)"), COMBINING | ANYWHERE),
    (_amount("(select count(*) from $whole as w where w.sold_on = r.sold_on)"), Is.UNIQUE),
    (_amount("n", "cross join (select count(*) as n from $r) as t"), COMBINING | ANYWHERE),
    (_rows("where r.id - 1 in (select id from $r)"), Is.MONOTONE | Is.UNIQUE | ANYWHERE),
    (_rows("where not exists (from $whole as w where w.sale = r.sale and w.id > r.id)"), Is.UNIQUE),
    (_amount("p.amount", "left join (from $r) as p on p.id = r.id - 1"), Is.UNIQUE),
    (
        _amount("p.n", "positional join range(3) as p(n)", f"(from $r {_ORDER}) as r")
        + " where r.id is not null",
        COMBINING,
    ),
    ("select * from $r union select * from $r where amount > 4", PLAIN & ~Is.TRACEABLE | ANYWHERE),
    ("select * from $r intersect select * from $r where id % 4 > 0", COMBINING | ANYWHERE),
    (
        "select * from $r except all select id - 1, sale, sold_on, store, amount from $r",
        Is.UNIQUE,
    ),
    (
        "select * from $r union all select -9, 0, date '2026-03-02', 'north', 1",
        Is.MONOTONE | Is.LOCAL,
    ),
    (
        "with recursive walk as (select id, sale, sold_on, store, amount from $r union all "
        "select id, sale, sold_on, store, amount - 6 from walk where amount between 6 and 20) "
        "select * from walk",
        Is.MONOTONE | Is.LOCAL,
    ),
    (
        "select id, sale, sold_on, 'north' as store, cast(north as bigint) as amount from "
        "(from $r) pivot (sum(amount) for store in ('north') group by id, sale, sold_on)",
        Is.UNIQUE,
    ),
]

_COMMENTS = (
    "",
    "",
    "-- sum(amount) over (), now(), from raw.fx\n",
    "/* group by store; it's random() */ ",
)
_CTE_NAMES = (("step{}", "step{}"), ("Step{}", "STEP{}"), ('"a step {}"', '"A Step {}"'))
_CASE_MATTERS = re.compile(r"('[^']*'|\$\w+)")


@dataclass(frozen=True)
class Select:
    template: str
    traits: Is


def make_select(random, wanted=Is.NOTHING):
    """Nest one to three steps that all have the `wanted` traits, as subqueries and as CTEs."""
    relation, ctes, traits = f"(select {ALL} from $input as i)", [], ~Is.NOTHING
    steps = [(_rows("", "$input as r"), PLAIN | ANYWHERE)] if random.random() < 0.3 else []
    for _ in range(random.choice((1, 1, 2, 2, 3)) - len(steps)):
        family = random.choices((ROW_BY_ROW, LOOKUPS, ACROSS_ROWS), (4, 3, 3))[0]
        steps.append(random.choice([s for s in family if wanted in s[1]] or ROW_BY_ROW[:1]))
    for number, (step, its_traits) in enumerate(steps):
        if random.random() < 0.15 and Is.PORTABLE not in wanted:
            step = _to_upper_case(step)
        text = random.choice(_COMMENTS) + re.sub(r"\$r\b", lambda _, r=relation: f"{r} as r", step)
        traits &= its_traits
        if random.random() < 0.5 or number == len(steps) - 1:
            relation = f"({text})"
        else:
            declared, relation = (name.format(number) for name in random.choice(_CTE_NAMES))
            ctes.append(f"{declared} as ({text})")
    if ctes:
        text = f"select * from ({text}) as last" if "with recursive" in text.lower() else text
        text = f"with {', '.join(ctes)}\n{text}"
    return Select(text, traits)


def _to_upper_case(step):
    parts = _CASE_MATTERS.split(step)
    return "".join(part if n % 2 else part.upper() for n, part in enumerate(parts))


def fill(template, **values):
    return Template(template).substitute(values)
