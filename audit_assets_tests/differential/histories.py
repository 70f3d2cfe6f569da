"""Makes random histories. Each event is plain data, so that any of them can be left out."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import count

from audit_assets.outcomes import RELEASE
from audit_assets_tests.differential.grammar import Is
from audit_assets_tests.differential.models import RETURNS, SALES, STORES, Model, make_model

SWITCH = r"^os\.rename \S+ published/current$"
_STORES = ("north", "south", "east", "west")


@dataclass(frozen=True)
class Land:
    """A file arrives. It may have the name of an earlier one, or its rows, or both."""

    source: str
    name: str
    rows: tuple


@dataclass(frozen=True)
class Retract:
    source: str
    rows: tuple
    reload: bool


@dataclass(frozen=True)
class Redefine:
    model: Model

    def __repr__(self):
        return f"Redefine({self.model.key}, {self.model.config},\n{self.model.code})"


@dataclass(frozen=True)
class Set:
    """Changes the var, the Jinja macro, or the outside table, file or DuckDB macro."""

    name: str
    value: int


@dataclass(frozen=True)
class Run:
    only: tuple = ()
    days: tuple = ()
    full_refresh: bool = False
    kill_at: tuple = ()


def make_history(random, models, runs, kills, wanted=Is.NOTHING):
    """Make a first run, `runs` more of which `kills` are killed, and a last clean one."""
    author = _Author(random, models, wanted)
    events = [*map(author.land, (SALES, RETURNS, STORES)), Run()]
    killed = random.sample(range(runs), kills)
    for number in range(runs):
        if number in killed:  # So that there is something to publish.
            events.append(author.land(SALES))
        events += [author.change() for _ in range(random.choice((1, 1, 2, 3)))]
        events.append(author.kill() if number in killed else author.run())
    emptied = [key for key in (RETURNS, STORES) if key in author.retracted_from]
    return [*events, *map(author.land, (SALES, *emptied)), Run()]


class _Author:
    def __init__(self, random, models, wanted):
        self.random, self.models, self.wanted = random, models, wanted
        self.ids, self.landed, self.retracted_from = count(1), [], set()
        self.share_of_null_days = random.choice((0, 0, 0, 0.07))
        self.stores = random.choice(((*_STORES, "north"), (*_STORES, None)))

    def land(self, source, name=None):
        random = self.random
        if source == STORES:
            stores = random.sample(_STORES, 3)
            rows = tuple(zip(stores, random.sample(range(1, 12), 3), strict=True))
        else:
            rows = tuple(self._make_row() for _ in range(random.randint(1, 5)))
        if any(earlier.rows == rows for earlier in self.landed):
            return self.land(source, name)
        self.landed.append(Land(source, name or self._make_name(), rows))
        return self.landed[-1]

    def _make_row(self):
        random = self.random
        day = date(2026, 3, random.randint(1, 5))
        return (
            next(self.ids) * 37 % 1009,  # Unique, and in no order.
            random.randint(1, 8),
            None if random.random() < self.share_of_null_days else day,
            random.choice(self.stores),
            random.choice((*range(10), None)),
        )

    def _make_name(self):
        return f"{self.random.choice('abc')}_2026-03-{self.random.randint(1, 9):02}.csv"

    def change(self):
        random = self.random
        earlier = random.choice(self.landed)
        weights = {"land": 12, "resend": 1, "rewrite": 1.5, "retract": 2.5, "redefine": 2, "set": 2}
        match random.choices(list(weights), list(weights.values()))[0]:
            case "land":
                return self.land(random.choices((SALES, RETURNS, STORES), (8, 2, 1.5))[0])
            case "resend":
                return replace(earlier, name=self._make_name())
            case "rewrite":
                return self.land(earlier.source, earlier.name)
            case "retract":
                self.retracted_from.add(earlier.source)
                return Retract(earlier.source, earlier.rows, reload=random.random() < 0.4)
            case "redefine":
                return Redefine(self._redefine(random.choice(list(self.models.values()))))
        outside = () if Is.PORTABLE in self.wanted else ("fx", "file", "scale")
        return Set(random.choice(("floor", "bump", *outside)), random.randint(2, 6))

    def _redefine(self, old):
        options = {"sturdy": old.is_sturdy, "released": old.config["release"]}
        return make_model(self.random, old.key, old.input, wanted=self.wanted, **options)

    def run(self):
        random, kind = self.random, self.random.random()
        if kind < 0.25:
            keys = (SALES, RETURNS, STORES, *self.models, RELEASE)
            return Run(only=tuple(key for key in keys if random.random() < 0.7) or keys)
        if kind < 0.45:
            return Run(days=tuple(sorted(date(2026, 3, random.randint(1, 5)) for _ in "ab")))
        return Run(full_refresh=kind < 0.51)

    def kill(self):
        random, tables = self.random, len(self.models) + 3
        moments = [
            (SWITCH,),
            (SWITCH, random.randint(1, 4)),
            ("published/releases", random.randint(1, 12)),
            (*["commit$"] * random.randint(1, tables), random.randint(1, 3)),
            (random.randint(1, 25 * tables),),
        ]
        moment = random.choices(moments, (2, 2, 1, 3, 3))[0]
        return Run(kill_at=moment, full_refresh=random.random() < 0.1)
