"""Works out which code and which batches a model's rows are made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from audit_assets.checks.fingerprints import fingerprint
from audit_assets.engines.changes import LedgerRecord
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.project.model.tables import Model, WatchedTable
from audit_assets.sql.analysis import analyze
from audit_assets.state.basis import Basis, Ingredient
from audit_assets.state.ledger import Batch, Ledger, TableState, state_record

_PARTLY = " in part"
"""Follows the code version of a model that kept rows which other code had built."""
_ANEW = " anew at "
"""Follows the code version of a model whose spared rows were rebuilt, and precedes that version."""
_STEP = "#"
"""Precedes the version that gave more days the new code, which is one more edit downstream."""


def make_basis(run: RunContext, model: Model, candidate: Candidate) -> Basis:
    """Give the basis that the model has once it holds all that its inputs have."""
    earlier = run.state(model.key).basis or Basis({})
    tables, is_uniform = _merge(read_basis(run.ledger, key) for key in model.inputs)
    own = _describe_model(run, model, candidate, earlier.tables.get(model.key))
    return replace(earlier, tables={**tables, model.key: own}, is_uniform=is_uniform)


def read_basis(ledger: Ledger, key: str) -> Basis:
    """Give the basis of a published table. A source is its own."""
    return ledger.state(key).basis or Basis({key: _describe_source(ledger, key)})


def is_patched(candidate: Candidate) -> bool:
    """Whether some published rows stay without being computed again."""
    is_patch = candidate.new_rows is not None or candidate.bindings.is_incremental
    return is_patch or candidate.is_unchanged


def is_built_by(ingredient: Ingredient, model: Model) -> bool:
    """Whether the model's present code built all of its rows."""
    return ingredient.code.partition(_ANEW)[0] == model.code_version


def _describe_model(
    run: RunContext, model: Model, candidate: Candidate, earlier: Ingredient | None
) -> Ingredient:
    state = candidate.state
    if earlier is None:
        own = Ingredient(model.code_version, state.mark.version)
    elif (code := _name_code(model, candidate, earlier)) == earlier.code:
        own = earlier
    else:
        own = Ingredient(code, max(state.mark.version, earlier.since + 1))
    if own.volatile_calls is None and model.language != "python":
        own = replace(own, volatile_calls=_count_volatile_calls(run, model))
    if isinstance(model, WatchedTable):  # Each of its versions counts as a batch.
        own = replace(own, batches=((state.mark.version, state.mark.version),))
    stays_spared = bool(earlier and earlier.has_spared_rows) and is_patched(candidate)
    return replace(
        own, as_of=_format_as_of(state), has_spared_rows=model.keeps_its_past or stays_spared
    )


def _name_code(model: Model, candidate: Candidate, earlier: Ingredient) -> str:
    """Name the code so that a full build which follows a patch of only some rows is an edit too."""
    if not is_built_by(earlier, model):
        can_be_rebuilt = model.materialized == "incremental" and not model.keeps_its_past
        return model.code_version + _PARTLY * (can_be_rebuilt and is_patched(candidate))
    if earlier.has_spared_rows and not (model.keeps_its_past or is_patched(candidate)):
        return f"{model.code_version}{_ANEW}{candidate.state.mark.version}"
    return earlier.code


def _count_volatile_calls(run: RunContext, model: Model) -> int | None:
    if model.language != "sql":
        return 0
    # Code that cannot be analysed has no call that is known to be volatile.
    return analyze(Evaluation(run.quietly(), model).full.sql).count_volatile_calls() or 0


def _format_as_of(state: TableState) -> str | None:
    return state.as_of.isoformat() if state.as_of else None


def _describe_source(ledger: Ledger, key: str, last_batch: int | None = None) -> Ingredient:
    state, batches = ledger.state(key), ledger.batches(key)
    code = fingerprint(tuple(state.columns.items()), state.materialized, _list_reread(ledger, key))
    # A repeated snapshot has no rows of its own, and yet decides which snapshot is the latest.
    telling = [
        batch
        for batch in batches
        if (batch.rows or state.materialized == "snapshot")
        and (last_batch is None or batch.id <= last_batch)
    ]
    return Ingredient(code, batches=find_runs(telling, {b.id for b in telling if not b.retracted}))


def find_runs(batches: Sequence[Batch], chosen: set[int]) -> tuple[tuple[int, int], ...]:
    """Give the first and last id of each unbroken run of chosen batches."""
    groups = groupby((batch.id for batch in batches), chosen.__contains__)
    runs = (list(ids) for is_chosen, ids in groups if is_chosen)
    return tuple((ids[0], ids[-1]) for ids in runs)


def _list_reread(ledger: Ledger, key: str) -> tuple[int, ...]:
    """List the batches that hold an earlier batch's file, read under other declarations."""
    readings, withdrawn, found = ledger.readings(key), dict[str, str](), []
    for batch in ledger.batches(key):
        earlier = withdrawn.get(batch.sha256)
        if earlier is not None and readings.get(earlier) != readings.get(batch.reading):
            found.append(batch.id)
        if batch.reload:
            withdrawn[batch.sha256] = batch.reading
    return tuple(found)


def _merge(bases: Iterable[Basis]) -> tuple[dict[str, Ingredient], bool]:
    """Join the bases of a model's inputs. They disagree if a partial run left one behind."""
    tables: dict[str, Ingredient] = {}
    is_uniform = True
    for basis in bases:
        is_uniform &= basis.is_uniform
        for key, found in basis.tables.items():
            known = tables.setdefault(key, found)
            is_uniform &= (known.batches, known.as_of) == (found.batches, found.as_of)
            if known.code != found.code:
                tables[key] = _mix(known, found)
    return tables, is_uniform


def _mix(first: Ingredient, second: Ingredient, *marks: str) -> Ingredient:
    """Name the code of both, so that it shows when either changes."""
    codes = sorted({*first.code.split("+"), *second.code.split("+"), *marks})
    return replace(first, code="+".join(codes), since=min(first.since, second.since))


def split_code(code: str) -> set[str]:
    """Give each code version that built some of the rows."""
    return {part for part in code.split("+") if not part.startswith(_STEP)}


def limit_to_days(published: Basis, basis: Basis, candidate: Candidate) -> Basis:
    """Give the basis after `--from` and `--to`, where other days keep earlier code and data."""
    key, tables = candidate.table.key, dict(published.tables)
    for other, new in () if candidate.is_unchanged else basis.tables.items():
        if other in tables and tables[other].code != new.code:
            tables[other] = _mix(tables[other], new, f"{_STEP}{candidate.state.mark.version}")
    is_uniform = published.is_uniform and candidate.is_unchanged
    tables[key] = basis.tables[key]
    return replace(basis, tables=tables, is_uniform=is_uniform, harmless=())


def list_unrecorded_bases(ledger: Ledger) -> list[LedgerRecord]:
    """Infer the basis of each model that format 1 stored, before a run rebuilds its inputs."""
    lacking = {k: s for k, s in ledger.states.items() if s.code_version and s.basis is None}
    inferred: dict[str, Basis] = {}
    for key in _sort_by_inputs(lacking):
        state, bases = lacking[key], []
        for other, mark in state.consumed.items():
            basis, present = inferred.get(other) or ledger.state(other).basis, ledger.state(other)
            if basis is None:
                source = _describe_source(
                    ledger, other, None if present.mark == mark else mark.last_batch
                )
                bases.append(Basis({other: source}, present.mark.epoch == mark.epoch))
            else:
                bases.append(basis if present.mark == mark else replace(basis, is_uniform=False))
        tables, is_uniform = _merge(bases)
        own = Ingredient(state.code_version, state.mark.version, as_of=_format_as_of(state))
        inferred[key] = Basis({**tables, key: own}, is_uniform)
    return [state_record(k, replace(lacking[k], basis=basis)) for k, basis in inferred.items()]


def _sort_by_inputs(states: Mapping[str, TableState]) -> list[str]:
    """Put each table after its inputs. Edits between partial runs can have left a cycle."""
    graph = {key: set(state.consumed) & states.keys() for key, state in states.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError:
        return list(states)
