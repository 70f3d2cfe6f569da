"""A workspace's jobs, run on one Dagster instance as the UI would run them."""

import dagster as dg
import pytest

import audit_assets


class Jobs:
    def __init__(self, workspace, instance):
        self.workspace, self.instance, self.prefix = workspace, instance, None

    @property
    def definitions(self):
        where = self.workspace.project_dir, self.workspace.data.root
        return audit_assets.build_definitions(*where, prefix=self.prefix)

    def launch(self, job="audit_pipeline", /, **config):
        name = "_".join(filter(None, (self.prefix, job)))
        return self.definitions.resolve_job_def(name).execute_in_process(
            config, self.instance, raise_on_error=False
        )

    def told(self, key):
        """The metadata of the asset's last materialization."""
        event = self.instance.get_latest_materialization_event(dg.AssetKey(key.split("/")))
        return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}

    def checks(self):
        """The last result of each check, as the UI reads it. None is one that has no result."""
        keys = self.definitions.resolve_asset_graph().asset_check_keys
        stored = self.instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
        return {
            key.to_user_string(): record.evaluation if record.status.name != "PLANNED" else None
            for key, record in stored.items()
        }


@pytest.fixture
def jobs(workspace):
    with dg.DagsterInstance.ephemeral(
        settings={"python_logs": {"python_log_level": "INFO"}}
    ) as own:
        yield Jobs(workspace, own)


def why(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message
