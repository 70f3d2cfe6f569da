"""Sources whose files lie on S3, on SFTP or in another folder."""

import os
import socket
import threading
import time
from uuid import uuid4

import pytest

from audit_assets.ingest.extractors import files
from audit_assets.outcomes import Status
from audit_assets_tests.engines.postgres_server import free_port
from audit_assets_tests.ingest.extractors import sftp_server
from audit_assets_tests.ingest.extractors.erp import list_landed
from audit_assets_tests.workspace import Workspace

KEY = "bronze.orders"
ON_SERVER = pytest.mark.engines("postgres")
FOLDERS = ["local", pytest.param("sftp", marks=ON_SERVER)]
EVERYWHERE = [*FOLDERS, pytest.param("s3", marks=ON_SERVER)]
pytestmark = pytest.mark.slow


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "WATCH_SECONDS", 0.3)
    return Workspace(tmp_path)


@pytest.fixture(scope="module")
def sftp(tmp_path_factory):
    with sftp_server.running(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        port = free_port()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy-credential")
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        yield boto3.client("s3", region_name="us-east-1")
        server.stop()


def declare(workspace, feed):
    workspace.write(
        "models/bronze/orders.yml",
        f"""
        sources:
          - name: orders
            config:
              from: {{{feed}}}
            columns: [{{name: id, data_type: integer}}]
        """,
    )


@pytest.fixture
def put(request, workspace):
    """Declares the source on a kind of origin, and gives a function that puts a file there."""
    if request.param == "s3":
        client, bucket = request.getfixturevalue("s3"), uuid4().hex
        client.create_bucket(Bucket=bucket)
        client.put_object(Bucket=bucket, Key="in/", Body=b"")
        client.put_object(Bucket=bucket, Key="inbox/other.csv", Body=b"id\n666\n")
        declare(workspace, f"files: 's3://{bucket}/in'")
        return lambda name, text: client.put_object(Bucket=bucket, Key=f"in/{name}", Body=text)
    folder = workspace.root / "drop"
    folder.mkdir()
    feed = "files: ../drop"
    if request.param == "sftp":
        server = request.getfixturevalue("sftp")
        feed = f"files: '{server.url}{folder}', private_key: {server.folder}/client"
        feed += f", known_hosts: {server.folder}/known_hosts"
    declare(workspace, feed)

    def write(name, text):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)

    return write


def read_ids(workspace):
    return [row[0] for row in workspace.rows(f"select id from {KEY} order by id")]


@pytest.mark.parametrize("put", EVERYWHERE, indirect=True)
def test_only_new_and_changed_files_are_fetched(workspace, put):
    put("a.csv", "id\n1\n")
    put("março/b #1 [x]?.csv", "id\n2\n")
    put("c.csv.part", "id\n9\n")
    workspace.run().good()
    (workspace.data.landing / "orders/a.csv").unlink()
    assert workspace.run().good()[KEY].status is Status.UNCHANGED
    assert list_landed(workspace) == ["março"]
    put("a.csv", "id\n30\n")
    put("c.csv", "id\n4\n")
    workspace.run().good()
    assert read_ids(workspace) == [1, 2, 4, 30]


@pytest.mark.parametrize("put", ["local"], indirect=True)
def test_a_refused_file_stays_out_of_landing_until_it_is_mended(workspace, put):
    put("a.csv", "id\nx\n")
    assert (workspace.run()[KEY].status, list_landed(workspace)) == (Status.BLOCKED, [])
    put("a.csv", "id\n1\n")
    workspace.run().good()
    assert read_ids(workspace) == [1]


@pytest.mark.parametrize("put", ["local"], indirect=True)
def test_a_file_that_no_reader_takes_warns_for_as_long_as_it_is_there(workspace, put):
    put("a.csv", "id\n1\n")
    put("b.avro", "Obj")

    def warns():
        return any("b.avro" in r.message for r in workspace.run().good()[KEY].results)

    assert warns()
    assert warns()
    (workspace.root / "drop/b.avro").unlink()
    assert not warns()


@pytest.mark.parametrize("put", FOLDERS, indirect=True)
def test_a_file_that_is_still_growing_waits(workspace, put):
    put("a.csv", "id\n1\n")
    put("b.csv", "id\n")
    done = threading.Event()

    def upload():
        while not done.wait(0.02):
            with (workspace.root / "drop/b.csv").open("a") as file:
                file.write("2\n")

    thread = threading.Thread(target=upload)
    thread.start()
    try:
        outcome = workspace.run().good()[KEY]
    finally:
        done.set()
        thread.join()
    assert read_ids(workspace) == [1]
    assert "b.csv is still being written" in " ".join(outcome.notices)
    workspace.run().good()
    assert read_ids(workspace).count(2) == (workspace.root / "drop/b.csv").read_text().count("2")


@pytest.mark.parametrize("put", ["local"], indirect=True)
def test_settle_keeps_a_young_file_waiting(workspace, put):
    workspace.edit("models/bronze/orders.yml", "../drop", "../drop, settle: 10m")
    put("a.csv", "id\n1\n")
    put("b.csv", "id\n2\n")
    os.utime(workspace.root / "drop/a.csv", (0, time.time() - 700))
    workspace.run().good()
    assert read_ids(workspace) == [1]


@ON_SERVER
@pytest.mark.parametrize("put", ["s3"], indirect=True)
def test_a_listing_of_several_pages_is_whole(workspace, put, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "7")
    for number in range(30):
        put(f"{number}.csv", f"id\n{number}\n")
    workspace.run().good()
    assert read_ids(workspace) == list(range(30))


@ON_SERVER
@pytest.mark.parametrize("put", ["sftp"], indirect=True)
@pytest.mark.parametrize("is_changed", [False, True])
def test_an_unknown_or_changed_host_key_is_refused(workspace, put, sftp, is_changed):
    put("a.csv", "id\n1\n")
    if is_changed:
        other = sftp_server.make_key(workspace.root / "other")
        workspace.write("hosts", f"[127.0.0.1]:{sftp.port} {other}")
    workspace.edit("models/bronze/orders.yml", f"{sftp.folder}/known_hosts", "hosts")
    outcome = workspace.run()[KEY]
    assert (outcome.status, list_landed(workspace)) == (Status.BROKE, [])
    assert ("does not match" if is_changed else "is not trusted") in outcome.message


def test_a_server_that_hangs_breaks_in_time_and_shows_no_password(workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"sftp://ana:s3cr3t@127.0.0.1:{silent.getsockname()[1]}/in"
        declare(workspace, f"files: '{url}', timeout: 1s")
        outcome = workspace.run()[KEY]
    assert outcome.status is Status.BROKE
    assert "s3cr3t" not in outcome.message


def test_a_folder_that_is_gone_is_not_nothing_new(workspace):
    declare(workspace, "files: ../nowhere")
    assert workspace.run()[KEY].status is Status.BROKE
