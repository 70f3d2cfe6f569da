"""Pulls a source from its origin, and takes the pull through the gate as ordinary files."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from uuid import uuid4

from audit_assets.checks.agreement import check_agreement
from audit_assets.checks.fingerprints import fingerprint
from audit_assets.errors import FileRefusedError
from audit_assets.ingest.extractors.choice import run_extractor
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.ingest.landing.pull_names import find_pull_number
from audit_assets.outcomes import Outcome, Status
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.sources.candidate import build_source_candidate
from audit_assets.pipeline.sources.staging import Stage, StagedPull
from audit_assets.project.model.tables import Source
from audit_assets.state.ledger import PullState, pull_record

Gate = Callable[[Callable[[], Candidate]], Outcome]


def pull_source(run: RunContext, source: Source, gate: Gate) -> Outcome:
    """Publish what waits from earlier pulls, if anything does, and then a new pull."""
    stage = Stage(run.data, source)
    if run.is_plan:
        stage.copy_for_plan()
    _settle(run, source, stage)
    earlier = None
    if (held := stage.read()) and _is_accepted(run, source, held):
        # The origin has moved on, and an acceptance holds only for the rows that were looked at.
        earlier = gate(partial(_build_staged, run, source, stage, held))
        _settle(run, source, stage)
    elif _has_unloaded_files(run, source):
        earlier = gate(partial(build_source_candidate, run, source))
        if not earlier.status.is_good:
            return earlier
    run.engine.clear_stage()
    try:
        outcome = gate(partial(_pull_and_build, run, source, stage))
    except BaseException:
        if not _is_published(run, source, stage.read()):
            stage.clear()
        raise
    _settle(run, source, stage)
    return _join(earlier, outcome) if earlier and earlier.status is Status.PUBLISHED else outcome


def _get_published(run: RunContext, source: Source) -> PullState:
    return run.ledger.pulls.get(source.key, PullState())


def _is_published(run: RunContext, source: Source, staged: StagedPull | None) -> bool:
    return staged is not None and staged.id == _get_published(run, source).id


def _settle(run: RunContext, source: Source, stage: Stage) -> None:
    """Land the staged pull if it was published. Else keep it only while it can be accepted."""
    staged, rejection = stage.read(), run.ledger.rejections.get(source.key)
    if staged and _is_published(run, source, staged) and not run.is_plan:
        stage.land(staged.state)
        run.forget_landing(source)
    elif not (rejection and rejection.held):
        stage.clear()


def _hash_declarations(source: Source) -> str:
    assert source.feed is not None
    return fingerprint(source.code_version, asdict(source.feed) | {"url": None})


def _is_accepted(run: RunContext, source: Source, staged: StagedPull) -> bool:
    rejection = run.ledger.rejections.get(source.key)
    accepted = [entry.held for entry in run.ledger.acceptances(source.key)]
    return (
        rejection is not None
        and any(held in accepted for held in rejection.held)
        and staged.follows == _get_published(run, source).id
        and staged.declared == _hash_declarations(source)
    )


def _has_unloaded_files(run: RunContext, source: Source) -> bool:
    """Whether landing is ahead of Bronze, as it is for a new warehouse and after a reload."""
    batches = [batch for batch in run.ledger.batches(source.key) if not batch.reload]
    loaded = {(batch.file, batch.sha256) for batch in batches}
    withdrawn = {batch.sha256 for batch in batches if batch.retracted}
    return any(
        (file.name, file.sha256) not in loaded and file.sha256 not in withdrawn
        for file in run.landing(source).files
    )


def _pull_and_build(run: RunContext, source: Source, stage: Stage) -> Candidate:
    published, batches = _get_published(run, source), run.ledger.batches(source.key)
    # Landing's is the later one if the warehouse was restored, or is new and was filled from there.
    last = max(published, stage.read_landed_state(), key=lambda pull: pull.number)
    last = last if batches else PullState()
    number = max([last.number, *(find_pull_number(batch.file) for batch in batches)])
    stage.begin()
    request = PullRequest(
        run.project,
        source,
        last.state,
        stage.folder,
        stage.scratch,
        number + 1,
        run.clock(),
        run.engine,
        batches,
        run.progress,
    )
    try:
        pull = run_extractor(request)
        number += bool(stage.scan().files)
        is_news = (number, pull.state) != (published.number, published.state)
        pull_id = uuid4().hex if is_news else published.id
        staged = StagedPull(pull_id, number, published.id, _hash_declarations(source), pull)
        stage.finish(staged)
        return _build_staged(run, source, stage, staged)
    except FileRefusedError as refusal:
        raise FileRefusedError(
            f"{refusal}\nNothing of this pull is kept. Mend {source.provider} or the "
            "declaration, and run again."
        ) from None


def _build_staged(run: RunContext, source: Source, stage: Stage, staged: StagedPull) -> Candidate:
    candidate, pull = build_source_candidate(run, source, stage.scan()), staged.pull
    agreement = check_agreement(
        run.engine, source, candidate.relation, pull.totals, pull.agreed_at, run.project.timezone
    )
    is_news = staged.id != _get_published(run, source).id
    return replace(
        candidate,
        how=candidate.how if candidate.batches else f"nothing new in {source.provider}",
        results=(*candidate.results, *agreement),
        notices=(*candidate.notices, *pull.notices),
        records=(pull_record(source.key, staged.state),) if is_news else (),
    )


def _join(first: Outcome, second: Outcome) -> Outcome:
    """Give one outcome for a step that published, and then pulled."""
    is_idle = second.status is Status.UNCHANGED
    warnings = [r for r in first.results if r.verdict.is_warning and r not in second.results]
    return replace(
        second,
        status=first.status if is_idle else second.status,
        message=first.message if is_idle else second.message,
        results=(*second.results, *warnings),
        notices=tuple(dict.fromkeys((*first.notices, *second.notices))),
        rows_added=first.rows_added + second.rows_added,
        rows_removed=first.rows_removed + second.rows_removed,
    )
