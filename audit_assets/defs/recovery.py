"""The jobs `accept`, `retract`, `rollback` and `rebuild_range`, whose config is the commands'.

They have no assets, so one that is refused leaves each asset as it was. What they publish, they
publish in a run of the project's own job.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from audit_assets.defs.cancellation import stop_if_ended
from audit_assets.defs.launch import launch_within
from audit_assets.defs.options import parse_day, refuse_launch
from audit_assets.defs.ownership import JOB, MAX_RUNTIME_TAG, build_run_tags
from audit_assets.defs.releases import describe_releases
from audit_assets.defs.warehouse import LoadedProject
from audit_assets.demo.files import refuse_mixture
from audit_assets.errors import AuditAssetsError, UsageError
from audit_assets.outcomes import RELEASE, Outcome
from audit_assets.pipeline.operations.accept import accept_table, find_project
from audit_assets.pipeline.operations.rebuild import list_partitioned, require_rebuildable
from audit_assets.pipeline.operations.retract import retract_batches
from audit_assets.pipeline.operations.rollback import lift_hold, restore_release
from audit_assets.pipeline.runner import utc_now
from audit_assets.redaction import redact
from audit_assets.report.page import refresh_report
from audit_assets.state.rollback import current_rollback

Config = Mapping[str, Any]
_RANGE = ("from_day", "to_day")
_REASON = dg.Field(str, description="Why. It is recorded, with the name of the server's user.")


def build_recovery_jobs(loaded: LoadedProject) -> list[dg.JobDefinition]:
    jobs = [_define_accept(loaded), _define_retract(loaded), _define_rollback(loaded)]
    return [*jobs, _define_rebuild(loaded)] if list_partitioned(loaded.project) else jobs


def _define_accept(loaded: LoadedProject) -> dg.JobDefinition:
    def check(config: Config) -> None:
        parse_day("day", config["day"])
        find_project(loaded.settings, name_table(config))

    def name_table(config: Config) -> str:
        """Take the asset's key too, as the UI shows it."""
        keys = {loaded.names.to_asset_key(k).to_user_string(): k for k in loaded.project.tables}
        return str(keys.get(config["table"], config["table"]))

    def accept(context: dg.OpExecutionContext, config: Config) -> None:
        day, reason = parse_day("day", config["day"]), config["reason"]
        done = accept_table(loaded.settings, name_table(config), reason, day, config["new_normal"])
        _log(context, done.lines)
        if done.obstacles:
            lines = ["The acceptance is recorded, but nothing was published.", *done.obstacles]
            raise dg.Failure("\n".join(lines), allow_retries=False)
        if done.is_asset:
            context.log.info("Now materialize it again.")
        else:
            _publish(context, loaded, {}, "The acceptance is recorded.")

    schema = {
        "table": dg.Field(str, description="The table that is held or warns: bronze.orders."),
        "reason": _REASON,
        "day": dg.Field(str, default_value="", description="Only this day held: 2026-03-01."),
        "new_normal": dg.Field(
            bool, default_value=False, description="Restart the baseline from that day."
        ),
    }
    purpose = "Let through an odd day or a restatement that is real, then publish."
    return _define_job(loaded, "accept", purpose, schema, check, accept)


def _define_retract(loaded: LoadedProject) -> dg.JobDefinition:
    project, data = loaded.project, loaded.settings.data

    def list_names(config: Config) -> list[str]:
        given = config["batches"]
        return [given] if isinstance(given, str) else [*map(str, given)]

    def check(config: Config) -> None:
        if not (names := list_names(config)) or not all(map(str.strip, names)):
            raise UsageError("batches must name the files, or the numbers of their batches.")

    def retract(context: dg.OpExecutionContext, config: Config) -> None:
        refuse_mixture(data, project)
        done = retract_batches(
            project, data, list_names(config), config["reason"], config["reload"]
        )
        _log(context, done.lines)
        _publish(context, loaded, done.options, done.caveat, done.explain_emptiness)

    schema = {
        "batches": dg.Field(
            dg.ScalarUnion(str, [dg.Any]),
            description="A loaded file, or a list of files or numbers of batches. Each "
            "source's asset lists those of its last load.",
        ),
        "reason": _REASON,
        "reload": dg.Field(
            bool, default_value=False, description="Read the files, or a whole source, anew."
        ),
    }
    purpose = "Withdraw loaded files, then rebuild and publish as if they had never come."
    return _define_job(loaded, "retract", purpose, schema, check, retract)


def _define_rollback(loaded: LoadedProject) -> dg.JobDefinition:
    project, data, names = loaded.project, loaded.settings.data, loaded.names

    def check(config: Config) -> None:
        if config["lift"] and config["release"]:
            raise UsageError("lift ends the present hold, so it takes no release.")

    def rollback(context: dg.OpExecutionContext, config: Config) -> None:
        reason, log = config["reason"], context.log.info
        if config["lift"]:
            said = lift_hold(project, data, reason, log)
            closing = f"Launch the job {names.qualify(JOB)}, or wait for its schedule."
        else:
            said = restore_release(project, data, config["release"] or None, reason, log)
            closing = (
                "Runs go on building, and release nothing until this job runs with lift: true."
            )
        _log(context, lines := [*said, closing])
        # What readers have has changed, and the asset's overview shows only materializations.
        told = {"status": "lifted" if config["lift"] else "rolled back", "how": "\n".join(lines)}
        told |= describe_releases(data, project, {})
        context.log_event(dg.AssetMaterialization(names.to_asset_key(RELEASE), metadata=told))
        if problem := refresh_report(data, project, utc_now()):
            context.log.warning(problem)

    schema = {
        "reason": _REASON,
        "release": dg.Field(
            str,
            default_value="",
            description="A kept release, in quotes. The asset release/current lists them. "
            "Default: the one before the current one.",
        ),
        "lift": dg.Field(
            bool, default_value=False, description="End the hold, so that the next run releases."
        ),
    }
    purpose = "Give readers a kept release, and hold it through later runs. Or lift that hold."
    return _define_job(loaded, "rollback", purpose, schema, check, rollback)


def _define_rebuild(loaded: LoadedProject) -> dg.JobDefinition:
    def check(config: Config) -> None:
        first, last = (parse_day(name, config[name]) for name in _RANGE)
        if not (first and last):
            raise UsageError("from_day and to_day must each be a day such as 2026-03-01.")
        require_rebuildable(loaded.project, first, last, False, (*_RANGE, "full_refresh"))

    def rebuild(context: dg.OpExecutionContext, config: Config) -> None:
        _publish(context, loaded, {name: config[name] for name in _RANGE})

    schema = {
        "from_day": dg.Field(str, description="The first day to rebuild, such as 2026-03-01."),
        "to_day": dg.Field(str, description="The last day to rebuild."),
        "reason": dg.Field(str, description="Why. It is kept with this run."),
    }
    purpose = "Rebuild some days of the models that have date partitions, then publish."
    return _define_job(loaded, "rebuild_range", purpose, schema, check, rebuild)


def _define_job(
    loaded: LoadedProject,
    name: str,
    purpose: str,
    schema: Mapping[str, dg.Field],
    check: Callable[[Config], None],
    perform: Callable[[dg.OpExecutionContext, Config], None],
) -> dg.JobDefinition:
    step = loaded.names.qualify(f"audit_assets_{name}")

    @dg.op(name=step, description=purpose, config_schema=dict(schema))
    def decide(context: dg.OpExecutionContext) -> None:
        try:
            perform(context, context.op_config)
        except AuditAssetsError as refusal:
            raise dg.Failure(redact(str(refusal)), allow_retries=False) from None

    def to_step(config: Config) -> Config:
        with refuse_launch():
            if not config["reason"].strip():
                raise UsageError("reason is empty. Say why, for whoever reads the record later.")
            check(config)
        return {"ops": {step: {"config": config}}}

    # It may wait for one run to end before it makes its own.
    limit = 2 * int(build_run_tags(loaded.project)[MAX_RUNTIME_TAG])

    @dg.job(
        name=loaded.names.qualify(name),
        description=purpose,
        config=dg.ConfigMapping(to_step, dict(schema)),
        executor_def=dg.in_process_executor,
        # Tried again, a rollback would go back one release further.
        run_tags={MAX_RUNTIME_TAG: str(limit), "dagster/max_retries": "0"},
    )
    def job() -> None:
        decide()

    return job


def _log(context: dg.OpExecutionContext, lines: Iterable[str]) -> None:
    context.log.info("\n".join(lines))


def _publish(
    context: dg.OpExecutionContext,
    loaded: LoadedProject,
    options: Mapping[str, object],
    caveat: str = "",
    excuse: Callable[[Sequence[Outcome]], str | None] = lambda outcomes: None,
) -> None:
    """Run the project's job, and fail if it does, unless `excuse` says why that was due."""
    outcomes: list[Outcome] = []

    def note(outcome: Outcome, error: Exception | None) -> None:
        outcomes.append(outcome)
        context.log.info(f"{outcome.table}: {outcome.status}. {outcome.message}")

    launched = launch_within(context, replace(loaded, on_outcome=note), options)
    stop_if_ended(context.instance, context.run.run_id)
    link = {"run": dg.MetadataValue.dagster_run(launched.run_id)}
    problems = [*launched.errors] or ([] if launched.succeeded else ["The run was interrupted."])
    # Stale data is published all the same, but readers are told not to trust it.
    problems = problems or [
        f"{o.table}: {r.safe_message}" for o in outcomes for r in o.results if r.verdict.is_failure
    ]
    if problems and not (expected := excuse(outcomes)):
        lines = [f"{caveat} The run that followed did not end well.".strip(), *problems[:5]]
        raise dg.Failure("\n".join(lines), link, allow_retries=False)
    context.add_output_metadata(link)
    rollback = current_rollback(loaded.settings.data)
    if problems:
        context.log.warning(str(expected))
    elif rollback and rollback.holds:
        context.log.warning(
            f"Built, but not released: a rollback holds release {rollback.release}. Launch "
            f"{loaded.names.qualify('rollback')} with lift: true, and then run again."
        )
    else:
        context.log.info(f"Run {launched.run_id[:8]} of {JOB} passed.")
