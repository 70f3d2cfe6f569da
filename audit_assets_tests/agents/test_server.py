"""The real command, in a process of its own, with the SDK's client."""

import fcntl
import json
import struct
import subprocess
import sys

import anyio
from mcp import Client, StdioServerParameters

from audit_assets_tests.release import shop

ENDLESS = "select sum(hash(range, total)) from silver.sales, range(1000000000000000)"


def connect(workspace, *options):
    arguments = ["-m", "audit_assets", "mcp", *options]
    environment = workspace.environment()
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=environment))


def is_warehouse_free(workspace):
    """Ask whether a writer could lock the file, without getting in a reader's way."""
    wanted = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    with workspace.data.warehouse.open("rb") as file:
        return struct.unpack("hhqqi", fcntl.fcntl(file, fcntl.F_GETLK, wanted))[0] == fcntl.F_UNLCK


async def wait_until(condition):
    with anyio.fail_after(120):
        while not condition():
            await anyio.sleep(0.05)


def test_a_session_follows_runs_and_edits_and_keeps_no_run_waiting(workspace):
    shop.opened(workspace).edit("audit_project.yml", "timezone:", "threads: 1\ntimezone:")
    sql = {"sql": "select total from takings order by sale_id desc"}

    async def session():
        async with connect(workspace, "--max-rows", "1", "--timeout", "600") as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["tables", "status", "query"]
            assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools)
            assert list(tools[2].input_schema["properties"]) == ["sql"]

            result = await client.call_tool("query", sql)
            answer = result.structured_content
            assert (answer["rows"], answer["cut"]) == ([[shop.LARGE]], True)
            assert json.loads(result.content[0].text) == answer

            async def ask_until_a_run_starts():
                stopped = await client.call_tool("query", {"sql": ENDLESS})
                assert (stopped.is_error, "goes first" in stopped.content[0].text) == (True, True)

            workspace.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,-5.00")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(ask_until_a_run_starts)
                await wait_until(lambda: not is_warehouse_free(workspace))
                assert workspace.run().failed == {"bronze.sales": "blocked"}

            for arguments, said in (
                (sql, "total is at least 0"),
                (sql | {"allow_untrusted": True}, "Wrong arguments"),
            ):
                refused = await client.call_tool("query", arguments)
                assert (refused.is_error, said in refused.content[0].text) == (True, True)
            assert (await client.call_tool("status")).structured_content["trusted"] is False

            workspace.write(
                "models/silver/noisy.py",
                """
                print("not the protocol")

                def model(dbt, session):
                    dbt.config(materialized="table", unique_key="sale_id")
                    return dbt.ref("takings")
                """,
            )
            result = await client.call_tool("tables", {"name": "noisy"})
            (added,) = result.structured_content["tables"]
            assert (added["name"], added["trusted"]) == ("silver.noisy", False)

    anyio.run(session)


def test_a_query_past_its_time_is_stopped_and_the_server_goes_on(good):
    async def session():
        async with connect(good, "--timeout", "1") as client:
            # It ignores an interrupt, so its process must be killed.
            sql = "select sleep_ms(3600000) from silver.sales"
            result = await client.call_tool("query", {"sql": sql})
            assert (result.is_error, "limit of 1 s" in result.content[0].text) == (True, True)
            assert is_warehouse_free(good)
            assert len((await client.list_tools()).tools) == 3

    anyio.run(session)


def test_without_the_sdk_the_extra_is_named(good, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = good.invoke("mcp")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "pip install '.[mcp]'" in result.stderr


def test_only_serving_imports_the_sdk():
    code = "import sys, audit_assets.cli.mcp; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
