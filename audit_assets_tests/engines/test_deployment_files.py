"""What can be known of the deployment's files without a container engine or a running systemd."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from audit_assets_tests.engines.supervised import (
    DEPLOY,
    PROCESSES,
    ROOT,
    example_environment,
    here,
    unit,
)

pytestmark = pytest.mark.slow

SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_dagsters_settings_are_the_local_ones_with_storage_on_postgresql():
    deployed = yaml.safe_load((DEPLOY / "dagster.yaml").read_text())
    assert deployed.pop("storage")["postgres"]["postgres_url"] == {"env": "DAGSTER_POSTGRES_URL"}
    assert deployed == yaml.safe_load((ROOT / "dagster.yaml").read_text())


@pytest.mark.parametrize("name", PROCESSES)
def test_a_container_runs_what_its_unit_runs_and_both_are_supervised(name):
    service, container = unit(name), SERVICES[name]
    commands = [service[key] for key in ("ExecStartPre", "ExecStart") if key in service]
    expected = " && exec ".join(commands).replace("/opt/audit-assets/.venv/bin/", "")
    command = " ".join(container["command"]).removeprefix("sh -c ")
    assert command.replace("0.0.0.0", "127.0.0.1") == expected
    assert container["healthcheck"]["test"] == ["CMD", "python", "deploy/health.py", name]
    assert (service["User"], service["Restart"]) == ("audit-assets", "always")
    assert container["restart"] == "unless-stopped"


def test_the_web_server_shares_the_daemons_temporary_folder_to_reach_its_runs():
    for name in ("daemon", "webserver"):
        folder = SERVICES[name]["environment"]["TMPDIR"]
        assert f"tmp:{folder}" in SERVICES[name]["volumes"]
        assert folder in (DEPLOY / "Dockerfile").read_text()
        assert unit(name)["Environment"] == f"TMPDIR={folder}"
        assert folder.removeprefix("/var/lib/") in unit(name)["StateDirectory"].split()


def test_a_daemon_that_never_starts_is_expected_and_its_restarts_do_not_reset_its_health_check():
    assert "--expect-daemon" in unit("watchdog")["ExecStart"]
    timer = (DEPLOY / "systemd/audit-assets-health@.timer").read_text()
    assert not re.search(r"^(PartOf|BindsTo|Requires|StopPropagatedFrom)=", timer, re.M)


def before_start(name, url, home):
    """Dagster's home names no storage, so nothing here can connect."""
    return subprocess.run(
        shlex.split(here(unit(name)["ExecStartPre"])),
        cwd=ROOT,
        env=os.environ | {"DAGSTER_POSTGRES_URL": url, "DAGSTER_HOME": str(home)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("name", ["daemon", "webserver"])
@pytest.mark.parametrize(
    ("url", "way_out"),
    [
        ("postgresql+psycopg2://me:open@sesame@127.0.0.1/operations", "write it %40"),
        ("postgresql://me:sesame@127.0.0.1/operations", "start with postgresql+psycopg2://"),
    ],
    ids=["bare at sign", "other driver"],
)
def test_a_storage_url_that_dagster_would_misread_is_refused_unshown(name, url, way_out, tmp_path):
    done = before_start(name, url, tmp_path)
    assert done.returncode == 1 and way_out in done.stderr
    assert "sesame" not in done.stdout + done.stderr
    assert not list(tmp_path.iterdir())


def test_the_examples_storage_url_passes_with_an_encoded_password(tmp_path):
    url = example_environment()["DAGSTER_POSTGRES_URL"].replace("CHANGE_ME", "open%40sesame")
    assert before_start("webserver", url, tmp_path).returncode == 0


def test_nothing_is_published_beyond_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert "127.0.0.1:3000:3000" in ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert "--host 127.0.0.1" in unit("webserver")["ExecStart"]


def test_the_image_copies_only_what_its_context_has_and_does_not_run_as_root():
    text = (DEPLOY / "Dockerfile").read_text()
    patterns = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    context = {path for pattern in patterns for path in ROOT.glob(pattern)}
    copies = re.findall(r"^COPY (.+)", text, re.M)
    assert {ROOT / source for line in copies for source in shlex.split(line)[:-1]} == context
    assert re.findall(r"^USER (.+)", text, re.M) == ["10001"]


def test_the_files_that_compose_mounts_exist():
    mounts = [mount for service in SERVICES.values() for mount in service["volumes"]]
    files = {mount.partition(":")[0] for mount in mounts if mount.startswith("./")}
    assert files
    assert all((DEPLOY / file).is_file() for file in files)


@pytest.mark.engines("postgres")
def test_systemd_finds_no_fault_in_the_units(tmp_path):
    assert shutil.which("systemd-analyze"), "Install the package systemd."
    for file in (DEPLOY / "systemd").iterdir():
        (tmp_path / file.name).write_text(here(file.read_text()))
    names = [f"audit-assets-{name}.service" for name in (*PROCESSES, "health@daemon")]
    units = [tmp_path / name for name in (*names, "audit-assets-health@daemon.timer")]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    faults = [line for line in done.stderr.splitlines() if "audit-assets" in line]
    assert (done.returncode, faults) == (0, [])
