"""Tells which of an instance's runs belong to the project, and tags them.

A job's tags cannot tell: "Materialize all" launches a job that has none, and a re-execution
inherits them. Asset keys cannot either, since two projects can have the same. So each of our
steps carries tags, which Dagster copies into the plan of every run when it creates the run.
"""

import hashlib
import os
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

import dagster as dg

from audit_assets.defs import internals
from audit_assets.defs.names import NO_PREFIX, Names
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

JOB = "audit_pipeline"
PROJECT_TAG = "audit_assets/project"
MAX_RUNTIME_TAG = "dagster/max_runtime"
OTHER_RUNTIME_TAG = "dagster/max_runtime_seconds"
"""Dagster's other name for the same limit."""
_DATA_TAG = "audit_assets/data"
_LOCATION_TAG = "dagster/code_location"
_TIME_TO_ALERT = timedelta(seconds=15)
"""Added to Dagster's time limit, so that a hung run is reported before it is ended."""


class Share(Enum):
    """How many of a run's steps are the project's."""

    NONE = auto()
    SOME = auto()  # It is watched, but neither ended nor deleted, as it does others' work too.
    ALL = auto()


def build_run_tags(project: Project) -> dict[str, str]:
    limit = int((project.run_deadline + _TIME_TO_ALERT).total_seconds())
    return {PROJECT_TAG: project.name, MAX_RUNTIME_TAG: str(limit)}


@dataclass(frozen=True)
class Owner:
    """A project in one data folder, and its code location where Dagster tells it."""

    project: Project
    data: DataDir
    location: str | None = None
    names: Names = NO_PREFIX

    @property
    def step_tags(self) -> dict[str, str]:
        folder = hashlib.sha256(os.fsencode(self.data.root)).hexdigest()[:16]
        return {PROJECT_TAG: self.project.name, _DATA_TAG: folder}

    def find_share(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Share:
        if self.location and run.tags.get(_LOCATION_TAG, self.location) != self.location:
            return Share.NONE
        steps = internals.fetch_step_tags(instance, run)
        if not any(PROJECT_TAG in tags for tags in steps):
            return Share.ALL if self._is_own_job(run) else Share.NONE
        own = self.step_tags
        ours = [own.items() <= tags.items() for tags in steps]
        return Share.ALL if all(ours) else Share.SOME if any(ours) else Share.NONE

    def has_undone_steps(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
        steps = internals.fetch_step_tags(instance, run, only_undone=True)
        return any(self.step_tags.items() <= tags.items() for tags in steps)

    def _is_own_job(self, run: dg.DagsterRun) -> bool:
        """Recognize a run that has no plan, or whose plan an earlier release made without tags."""
        is_named = run.job_name == self.names.qualify(JOB)
        return is_named and run.tags.get(PROJECT_TAG) == self.project.name

    def tag_run(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        """Give a run that is all ours the tags that end and delete it. Its own time limit stays."""
        tags = build_run_tags(self.project)
        if OTHER_RUNTIME_TAG in run.tags:
            del tags[MAX_RUNTIME_TAG]
        missing = {name: value for name, value in tags.items() if name not in run.tags}
        if missing and self.find_share(instance, run) is Share.ALL:
            instance.add_run_tags(run.run_id, missing)
