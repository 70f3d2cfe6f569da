"""Keeps every version of each row, from `valid_from` up to, but not including, `valid_to`."""

CONFIGS = ["history_key"]
REQUIRED = ["history_key"]


def build(context):
    if context.config.require("history_key") not in context.columns:
        context.exceptions.raise_compiler_error("history_key must be one of the model's columns.")
    names = [context.quote(name) for name in context.columns]
    columns = ", ".join(names)
    today = context.literal(context.as_of)
    if context.this is None:
        return f"""
            select {columns}, {today} as valid_from, cast(null as date) as valid_to
            from {context.sql} as latest
        """
    return f"""
        with latest as (select {columns} from {context.sql} as built),
        -- A run for an earlier day must not write into the past.
        clock as (
            select max(moment) as today from (
                select {today} as moment
                union all select coalesce(valid_to, valid_from) from {context.this} as stored
            ) as moments
        ),
        opened as (select * from {context.this} as stored where valid_to is null),
        kept as (select {columns} from opened intersect select {columns} from latest),
        versions as (
            select {columns}, valid_from, valid_to
            from {context.this} as stored where valid_to is not null
            union all
            select {columns}, valid_from, case when not exists (
                select 1 from kept where {_same(names, "kept", "opened")}
            ) then today end
            from opened, clock
            union all
            select {columns}, today, null from latest, clock
            where not exists (select 1 from kept where {_same(names, "kept", "latest")})
        )
        -- A version replaced on the day it began was never true for a whole day.
        select * from versions where valid_to is null or valid_from < valid_to
    """


def _same(names, left, right):
    return " and ".join(f"{left}.{name} is not distinct from {right}.{name}" for name in names)
