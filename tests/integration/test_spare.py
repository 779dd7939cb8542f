"""When the pool starts, assigns and stops its spare process."""

import json

import pytest

from tests.support.editor import expect_error
from tests.support.environment import write_file
from tests.support.fakes import poll_until
from tests.support.programs import GEMINI_VERSION

ASSIGN = "_spare/assign"


@pytest.fixture(autouse=True)
def node_gemini(harness, isolated_home):
    """Only a Gemini CLI that is a script for Node.js has a spare."""
    script = write_file(isolated_home / "package" / "gemini.js", "")
    write_file(
        script.with_name("package.json"),
        json.dumps({"name": "@google/gemini-cli", "version": GEMINI_VERSION}),
    )
    for path in (script, write_file(isolated_home / "bin" / "node", "")):
        path.chmod(0o755)
    (isolated_home / "bin" / "gemini").unlink()
    (isolated_home / "bin" / "gemini").symlink_to(script)


def list_spares(harness):
    return [process for process in harness.spawner.list_running() if not process.received]


async def start_spare(harness, *args, env=None):
    for name in ("ONE", "TWO"):
        await harness.start_session(*args, env={name: "secret", **(env or {})})
    await harness.clock.advance_time(1)
    return next(iter(list_spares(harness)), None)


async def test_a_spare_starts_after_the_second_launch_key_and_is_assigned_once(harness):
    for _ in range(2):
        await harness.start_session()
    await harness.clock.advance_time(10)
    assert list_spares(harness) == []
    spare = await start_spare(harness)
    assert "secret" not in str(spare.launch)
    assert "fake-api-key" not in str(spare.launch)

    first, second = [await harness.connect(env={"STEP": str(index)}) for index in range(2)]
    response = first.request("session/new", {"cwd": first.cwd, "mcpServers": []})
    assignment = await spare.wait_for_message(ASSIGN)
    await second.new_session()

    assert spare.received == [assignment]  # Nothing follows before the acknowledgement.
    assert (assignment["params"]["env"]["STEP"], assignment["params"]["cwd"]) == ("0", first.cwd)
    spare.notify("_spare/assigned", {})
    assert (await response)["_meta"]["broker"]["identity"]["pid"] == spare.pid
    await harness.clock.advance_time(1)
    assert len(list_spares(harness)) == 1


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (["--debug"], {}),
        ([], {"umask": 0o077}),
        ([], {"env": {"TZ": "Asia/Tokyo"}}),
        ([], {"env": {"GEMINI_CLI_HOME": "/nonexistent"}}),
        ([], {"env": {"NODE_OPTIONS": "--use-system-ca"}}),
        ([], {"env": {"NODE_EXTRA_CA_CERTS": "/nonexistent"}}),
    ],
)
async def test_a_launch_with_other_startup_inputs_replaces_the_spare(harness, args, options):
    spare = await start_spare(harness)
    await harness.start_session(*args, **options)
    await harness.clock.advance_time(1)
    assert (spare.received, spare.exit_status, len(list_spares(harness))) == ([], 0, 1)


async def test_a_spare_is_not_used_after_an_edit_of_its_certificates(harness, isolated_home):
    env = {"NODE_EXTRA_CA_CERTS": str(write_file(isolated_home / "ca.pem", "old"))}
    spare = await start_spare(harness, env=env)
    write_file(isolated_home / "ca.pem", "new")
    await harness.start_session(env=env)
    assert spare.received == []


@pytest.mark.parametrize(
    "env",
    [
        {"GEMINI_BROKER_SPARE_CHILD": "false"},
        {"GEMINI_BROKER_MAX_IDLE_CHILDREN": "0"},
        {"NODE_OPTIONS": "--require=preload"},
        {"NODE_EXTRA_CA_CERTS": "relative.pem"},
    ],
)
async def test_no_spare_starts_if_it_is_disabled_or_cannot_be_equivalent(harness, env):
    assert await start_spare(harness, env=env) is None


async def test_a_spare_stops_after_child_idle_seconds(harness):
    spare = await start_spare(harness, "--child-idle-seconds=20")
    await harness.clock.advance_time(19)
    assert spare.exit_status is None
    await harness.clock.advance_time(1)
    assert (spare.exit_status, list_spares(harness)) == (0, [])


async def test_a_dead_spare_is_skipped_and_one_that_dies_when_assigned_is_reported(harness):
    (await start_spare(harness)).exit()
    await harness.start_session()
    await harness.clock.advance_time(1)
    [spare] = list_spares(harness)

    client = await harness.connect(env={"STEP": "1"})
    response = client.request("session/new", {"cwd": client.cwd, "mcpServers": []})
    await poll_until(lambda: spare.received)
    spare.exit(stderr="out of memory")

    assert "out of memory" in (await expect_error(response)).message
    assert await client.new_session()
