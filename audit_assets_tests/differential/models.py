"""Makes random models: a select, a way to store it, and a correct way to read only what is new."""

from dataclasses import dataclass

from audit_assets_tests.differential.grammar import Is, Select, fill, make_select

SALES, RETURNS, STORES = SOURCES = ("bronze.sales", "bronze.returns", "bronze.stores")

_LOG = {"no_grain": "It is a log."}
_APPEND = {"incremental_strategy": "append"}
_MERGE = {"incremental_strategy": "merge"}
_REPLACE = {"incremental_strategy": "delete+insert"}
_BY_DAY = {**_REPLACE, "partition_by": "sold_on"}
_SCHEMA_POLICIES = ("fail", "ignore", "append_new_columns", "sync_all_columns")

WHOLE_LAYOUTS = [{"grain": ["id"]}, {"grain": ["id"], "partition_by": "sold_on"}, _LOG]
INCREMENTAL_LAYOUTS = [
    {**_APPEND, "grain": ["id"]},
    {**_APPEND, **_LOG},
    {**_APPEND, "grain": ["id"], "partition_by": "sold_on"},
    {"unique_key": ["id"]},
    {**_MERGE, "unique_key": ["id", "sale"]},
    {**_MERGE, "unique_key": ["sale"]},
    {**_MERGE, "unique_key": ["id"], "partition_by": "sold_on"},
    {**_MERGE, "unique_key": ["sale"], "latest_by": ["id"]},
    {**_MERGE, "unique_key": ["sale"], "latest_by": ["sold_on"]},
    {**_MERGE, "unique_key": ["sale"], "latest_by": ["amount", "id"], "partition_by": "sold_on"},
    {**_REPLACE, "unique_key": ["id"]},
    {**_REPLACE, "unique_key": ["sale"], "grain": ["id"]},
    {**_REPLACE, "unique_key": ["store"], "grain": ["id"]},
    {**_REPLACE, "unique_key": ["sold_on", "store"], "grain": ["id"]},
    {**_REPLACE, "unique_key": ["sale"], "latest_by": ["id"]},
    {**_BY_DAY, "grain": ["id"]},
    {**_BY_DAY, "grain": ["id"]},
    {**_BY_DAY, "grain": ["sold_on"]},
    {**_BY_DAY, **_LOG},
    {**_BY_DAY, "unique_key": ["sale"], "latest_by": ["id"]},
]


@dataclass(frozen=True, eq=False)
class Model:
    key: str
    input: str
    select: Select
    config: dict
    reading: str
    """`whole`, `changes`, `filter`, `affected` or `affected early`."""
    is_sturdy: bool
    """No history can make it break its grain, so it holds up neither a release nor a chain."""

    @property
    def inputs(self):
        named = {"$returns": RETURNS, "$stores": STORES}
        return [self.input, *(key for name, key in named.items() if name in self.select.template)]

    @property
    def grain(self):
        return self.config.get("grain") or self.config.get("unique_key") or []

    @property
    def is_incremental(self):
        return self.config["materialized"] == "incremental"

    @property
    def is_view(self):
        return self.config["materialized"] == "view"

    @property
    def code(self):
        """The text of its file."""
        whole, key = _refer_to(self.input), _list_replaced_by(self.config)
        follow = "{{{{ changes({}) }}}}" if self.reading == "changes" else "{{{{ {} }}}}"
        is_affected = f"{{{{ is_affected({', '.join(map(repr, key))}) }}}}"
        source = follow.format(whole)
        if self.reading == "affected early":
            source = f"(select * from {source} as a where {is_affected})"
        select = fill(
            self.select.template,
            input=source,
            whole=f"{{{{ {whole} }}}}",
            returns=follow.format(_refer_to(RETURNS)),
            stores="{{ source('stores') }}",
            fx="raw.fx",
            file="'{{ var('file') }}'",
            floor="{{ var('floor') }}",
            bumped="{{ bump('r.amount') }}",
        )
        if self.reading == "filter":
            return _filter_by_what_is_stored(select, key)
        if self.reading == "affected":
            select = f"select * from ({select}) as a where {is_affected}"
        if self.reading.startswith("affected"):
            keys = f"select {', '.join(key)} from {{{{ touched({whole}) }}}} as t"
            return f"{{% call affected_keys() %}} {keys} {{% endcall %}}\n{select}"
        return f"{select} -- the end"


def _refer_to(key):
    layer, name = key.split(".")
    return f"source('{name}')" if layer == "bronze" else f"ref('{name}')"


def _list_replaced_by(config):
    if config.get("incremental_strategy") == "append":
        return []
    is_by_day = config.items() >= _BY_DAY.items() and "latest_by" not in config
    return ["sold_on"] if is_by_day else config.get("unique_key", [])


def _filter_by_what_is_stored(select, key):
    """Select the rows that the table lacks, and all others that share their key."""
    lacking = "except all select * from {{ this }} as stored"
    same = " and ".join(f"n.{name} is not distinct from p.{name}" for name in key)
    by_key = f"where exists (select 1 from (select * from plain {lacking}) as n where {same})"
    return (
        f"with plain as ({select})\nselect * from plain as p\n"
        f"{{% if is_incremental() %}} {by_key if key else lacking} {{% endif %}}"
    )


def make_model(random, key, input_key, *, wanted=Is.NOTHING, sturdy=False, released=False):
    """`sturdy` asks for a model that keeps unique ids unique, and passes its audit if they are."""
    materialized = random.choices(("incremental", "table", "view"), (8, 1.3, 0.7))[0]
    layouts = INCREMENTAL_LAYOUTS if materialized == "incremental" else WHOLE_LAYOUTS
    config = random.choice([each for each in layouts if not sturdy or _is_sturdy(each)])
    reading = "whole"
    if materialized == "incremental":
        readings = ["changes"] * 6 + ["filter"] * 2
        if _list_replaced_by(config):
            readings += ["whole"]
            if "partition_by" not in config or _list_replaced_by(config) == ["sold_on"]:
                readings += ["affected", "affected early"] * 2
        reading = random.choice(readings)
    wanted |= {"filter": Is.MONOTONE, "affected": Is.LOCAL}.get(reading.split()[0], Is.NOTHING)
    select = make_select(random, wanted | Is.UNIQUE if sturdy else wanted)
    config = {"materialized": materialized, **config, "release": released}
    if materialized == "incremental":
        config["on_schema_change"] = random.choice(_SCHEMA_POLICIES)
    return Model(key, input_key, select, config, reading, sturdy)


def _is_sturdy(config):
    key = config.get("unique_key", ())
    return "id" in (config.get("grain") or config.get("latest_by") or key) and "store" not in key


def make_models(random, count, wanted=Is.NOTHING):
    """Make chains of models. In one project of five, a failing model can hold up the release."""
    models, is_release_at_risk = {}, random.random() < 0.2
    for number in range(count):
        parents = [m.key for m in models.values() if m.is_sturdy or random.random() < 0.05]
        parent = random.choice(parents) if parents and random.random() < 0.45 else SALES
        sturdy = random.random() < 0.45 and (parent == SALES or models[parent].is_sturdy)
        released = random.random() < (0.5 if sturdy else 0.1 * is_release_at_risk)
        key = f"gold.m{number}"
        models[key] = make_model(
            random, key, parent, wanted=wanted, sturdy=sturdy, released=released
        )
    return models
