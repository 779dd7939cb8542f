"""`exec`, with every test on both back ends."""

import asyncio
import json
import re
import signal
import subprocess

import pytest

from acp_clients.demo import scratch
from acp_clients.demo.model import HttpError, build_chunk, build_text_reply, build_tool_reply
from acp_clients.exec.events import REDACTION_WARNING
from tests.support.environment import wait_for_exit, wait_until, write_file
from tests.support.programs import BROKER

SLOW_TOOL = build_tool_reply(
    "run_shell_command", command="echo $$ > pid.tmp; mv pid.tmp pid; sleep 60"
)


@pytest.fixture(params=["acp", "headless"])
def run_exec(environment, request):
    def run_exec(*args, **kwargs):
        return environment.run_cli(*run_exec.command, *args, **kwargs)

    def run_for_events(*args, **kwargs):
        result = run_exec("-o", "stream-json", *args, **kwargs)
        lines = [json.loads(line) for line in result.stdout.splitlines()]
        assert (lines[-1]["type"], lines[-1]["exitCode"]) == ("run_end", result.returncode)
        return lines

    run_exec.command, run_exec.get_events = ["exec", "--backend", request.param], run_for_events
    return run_exec


def filter_events(events, kind):
    return [event for event in events if event["type"] == kind]


def get_declared_tools(environment):
    tools = environment.get_last_request().body.get("tools", [])
    return {
        declaration["name"]
        for group in tools
        for declaration in group.get("functionDeclarations", [])
    }


def start_exec(environment, run_exec, *args):
    return asyncio.create_subprocess_exec(
        BROKER,
        *run_exec.command,
        *args,
        env=environment.env,
        cwd=environment.project,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )


async def test_text_format_prints_only_the_reply(environment, run_exec):
    image = write_file(environment.root / "a.png", b"\x89PNG\r\n\x1a\nimage")
    model = environment.run_cli_json("models")[-1]["id"]
    environment.model.enqueue_replies(
        [build_chunk({"text": "Looking."}), *build_tool_reply("list_directory", dir_path=".")],
        build_text_reply("It is ", "fine."),
    )

    result = run_exec(
        "Review",
        "--image",
        str(image),
        "-m",
        model,
        "-C",
        str(environment.project),
        stdin="piped é",
        cwd=environment.root,
    )

    assert (result.returncode, result.stdout, result.stderr) == (0, "Looking.\n\nIt is fine.\n", "")
    assert "Review\n\npiped é" in environment.get_last_request().get_text()
    assert "inlineData" in str(environment.get_last_request().get_parts())
    assert environment.get_last_request().model == model


async def test_stream_json_input_produces_the_full_event_sequence(environment, run_exec):
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="A"), build_text_reply("Done.")
    )
    lines = [
        {"type": "prompt", "content": "One"},
        {"type": "message", "role": "user", "content": "Two"},
    ]
    stdin = "\r\n\n".join(json.dumps({"schemaVersion": 2, **line}) for line in lines)

    events = run_exec.get_events("-i", "stream-json", "--auto", "medium", stdin=stdin)

    kinds = ["run_start", "tool_call", "tool_result", "text", "usage", "final", "run_end"]
    assert [event["type"] for event in events] == kinds
    [(version, run_id)] = {(event["schemaVersion"], event["runId"]) for event in events}
    assert (version, bool(re.fullmatch(r"run_\d{14}_[0-9a-f]{6}", run_id))) == (2, True)
    assert (events[1]["name"], events[1]["sideEffect"]) == ("write_file", "write")
    assert events[2]["changedFiles"] == [str(environment.project / "a.txt")]
    assert (events[4]["totalTokens"] >= 256, events[5]["text"]) == (True, "Done.")
    assert "One\n\nTwo" in environment.get_last_request().get_text()


async def test_secrets_are_redacted_and_output_is_truncated(environment, run_exec):
    key = "AIza" + "x1" * 18
    environment.model.enqueue_replies(
        build_tool_reply(
            "run_shell_command", command="for n in $(seq 900); do echo éééééé$n; done"
        ),
        build_text_reply(
            f"Use {key[:9]}", f"{key[9:]} or {scratch.API_KEY[:4]}", scratch.API_KEY[4:]
        ),
    )

    events = run_exec.get_events("Go", "--auto", "high")

    assert (
        "".join(event["delta"] for event in filter_events(events, "text"))
        == "Use [REDACTED] or [REDACTED]"
    )
    assert REDACTION_WARNING in [event["message"] for event in filter_events(events, "warning")]
    [result] = filter_events(events, "tool_result")
    output, marker = result["output"].rsplit("\n", 1)
    assert (result["truncated"], marker, 10_238 < len(output.encode()) <= 10_240) == (
        True,
        "[truncated]",
        True,
    )


async def test_text_that_resembles_a_secret_is_unchanged(environment, run_exec):
    reply = "task-1234-add-retry-logic-to-the-upload-client max_token=1000000 image: postgres:17"
    environment.model.enqueue_replies(build_text_reply(reply[:9], reply[9:]))

    result = run_exec("Go", env={"POSTGRES_PASSWORD": "postgres"})

    assert (result.returncode, result.stdout, result.stderr) == (0, f"{reply}\n", "")


async def test_resume_continue_and_fork_use_the_editors_sessions(environment, run_exec):
    session = await environment.start_session()
    await session.prompt("From the editor")
    await session.request("close")

    def run_json(*args):
        return json.loads(run_exec("-o", "json", *args).stdout)

    assert run_json("--resume", session.id[:8], "Second")["sessionId"] == session.id
    assert run_json("--resume", "Third")["usage"]["totalTokens"] >= 128
    fork_id = run_json("--fork", session.id, "Fourth")["sessionId"]
    assert run_json("--continue", "Fifth")["sessionId"] == fork_id != session.id

    prompts = ["From the editor", "Second", "Third", "Fourth", "Fifth"]
    assert re.findall("|".join(prompts), environment.get_last_request().get_text("user")) == prompts
    assert (await session.editor.open_session(fork_id)).get_texts("user_message_chunk") == prompts
    assert not list(environment.project.iterdir())


@pytest.mark.parametrize(
    ("level", "expected_files"), [("low", []), ("medium", ["edited"]), ("high", ["edited", "ran"])]
)
async def test_level_overrides_saved_mode_and_user_allow_list(
    environment, run_exec, level, expected_files
):
    environment.set_gemini_settings(tools={"allowed": ["run_shell_command", "write_file"]})
    session = await environment.start_session()
    await session.request("set_mode", modeId="yolo")
    await session.prompt("Earlier")
    await session.request("close")
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="edited", content="x"),
        build_tool_reply("run_shell_command", command="touch ran"),
    )

    output = json.loads(run_exec("--resume", "Go", "--auto", level, "-o", "json").stdout)

    assert sorted(path.name for path in environment.project.iterdir()) == expected_files
    assert [denial["name"] for denial in output["denied"]] == ["write_file", "run_shell_command"][
        len(expected_files) :
    ]
    assert output["status"] == "success"


async def test_allow_rules_and_fail_on_denied(environment, run_exec):
    commands = ["touch a", "touch b && mkdir c", "touch d > e", "touch missing/f"]
    environment.model.enqueue_replies(
        *(build_tool_reply("run_shell_command", command=command) for command in commands),
        build_tool_reply("list_directory", dir_path="."),
    )
    rule = "run_shell_command(touch)"

    result = run_exec("Go", "--allow", rule, "--fail-on-denied", "-o", "json")

    output = json.loads(result.stdout)
    assert [path.name for path in environment.project.iterdir()] == ["a"]
    assert [(call["target"], call["rule"]) for call in output["toolCalls"]] == [
        (commands[0], f"--allow {rule}"),
        (commands[1], "--auto low"),
        (commands[2], "--auto low"),
        (commands[3], f"--allow {rule}"),
        (".", "--auto low"),
    ]
    assert [denial["target"] for denial in output["denied"]] == commands[1:3]
    assert (result.returncode, output["status"]) == (5, "denied")

    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch g"))
    assert "Denied run_shell_command(touch g)" in run_exec("--continue", "Again").stderr
    for invalid_rule in ("write_file(src)", "nope"):
        assert run_exec("Go", "--allow", invalid_rule).returncode == 2


async def test_configured_deny_rule_overrides_allow(environment, run_exec):
    policy = '[[rule]]\ntoolName="run_shell_command"\ncommandPrefix="touch"\ndecision="deny"\n'
    write_file(environment.gemini_home / "policies/no-touch.toml", policy + "priority=1\n")
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch a"))

    output = json.loads(run_exec("Go", "--allow", "run_shell_command", "-o", "json").stdout)

    assert "no-touch.toml" in output["denied"][0]["rule"]
    assert not list(environment.project.iterdir())


async def test_output_schema_is_retried_once_in_an_ephemeral_session(environment, run_exec):
    schema = {"type": "object", "required": ["count"]}
    path = write_file(environment.root / "schema.json", json.dumps(schema))
    environment.model.enqueue_replies(
        build_text_reply("{}"), build_text_reply('```json\n{"count": 2}\n```')
    )

    result = run_exec("Go", "--output-schema", str(path), "--ephemeral")

    assert (result.returncode, result.stdout) == (0, '{"count":2}\n')
    assert "'count' is a required property" in environment.get_last_request().get_text()
    result = run_exec("Go", "--output-schema", str(path), "--ephemeral")
    assert (result.returncode, result.stdout, "not JSON" in result.stderr) == (4, "", True)
    assert environment.run_cli_json("sessions", "list", "--empty") == []


async def test_exec_sessions_are_separate_from_editor_sessions(environment):
    def run_for_id(*args, **kwargs):
        result = environment.run_cli("exec", "-o", "json", *args, **kwargs)
        return json.loads(result.stdout)["sessionId"]

    async def list_ids(**params):
        page = await session.editor.request("session/list", params)
        return [info["sessionId"] for info in page["sessions"]]

    exec_id = run_for_id("Nightly report")
    session = await environment.start_session()
    await session.prompt("From the editor")

    assert run_for_id("--continue", "Next") == exec_id
    assert run_for_id("--resume", exec_id[:8], "Go", cwd=environment.make_directory("a")) == exec_id
    assert await list_ids() == [session.id]
    assert await list_ids(_meta={"broker": {"query": "nightly"}}) == [exec_id]


async def test_an_editor_does_not_inherit_the_level(environment, run_exec):
    session_id = json.loads(run_exec("Go", "--auto", "high", "-o", "json").stdout)["sessionId"]
    session = await (await environment.start_editor()).open_session(session_id)
    assert session.open_response["modes"]["currentModeId"] == "default"


async def test_untrusted_directory_requires_trust_flag(environment, run_exec):
    environment.remove_trust_rules()
    write_file(environment.project / "GEMINI.md", "Project rule")
    result = run_exec("Go")
    assert (result.returncode, "--trust" in result.stderr, environment.model.requests) == (
        2,
        True,
        [],
    )
    assert environment.run_cli_json("sessions", "list") == []

    assert run_exec("Go", "--trust").returncode == 0
    assert "Project rule" in str(environment.get_last_request().body)
    assert not (environment.gemini_home / "trustedFolders.json").exists()


async def test_a_filtered_tool_is_neither_shown_nor_run(environment, run_exec):
    server = environment.describe_mcp_server()
    environment.set_gemini_settings(
        mcpServers={"probe": {key: server[key] for key in ("command", "args")}}
    )
    assert {"read_file", "mcp_probe_pid"} <= set(run_exec("--list-tools").stdout.split())
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))

    run_exec("Go", "--auto", "high", "--enabled-tools", "read_file,glob")
    assert get_declared_tools(environment) == {"read_file", "glob"}
    assert not (environment.project / "ran").exists()

    run_exec("Go", "--auto", "high", "--disabled-tools", "glob")
    assert {"glob", "read_file"} & get_declared_tools(environment) == {"read_file"}
    conflicting_flags = ["--enabled-tools=glob", "--disabled-tools=glob"]
    for flags in (["--enabled-tools=nope"], ["--enabled-tools="], conflicting_flags):
        assert run_exec("Go", *flags).returncode == 2


async def test_run_start_has_the_configured_model(environment, run_exec):
    environment.set_gemini_settings(model={"name": "gemini-2.5-pro"})

    start, *_ = run_exec.get_events("Go")

    assert (start["type"], start["model"]) == ("run_start", "gemini-2.5-pro")


@pytest.mark.parametrize(
    ("reply", "exit_code", "cause"),
    [
        (HttpError(400, "Bad"), 3, "Change the prompt"),
        (HttpError(401, "Who"), 3, "credentials"),
        ([build_chunk(finish="SAFETY")], 4, "declined"),
        (build_text_reply("Part", finish="MAX_TOKENS"), 4, "length limit"),
    ],
)
async def test_exit_codes(environment, run_exec, reply, exit_code, cause):
    environment.model.fallback = lambda request: reply
    *_, error, end = run_exec.get_events("Go")
    assert (end["exitCode"], cause in error["message"]) == (exit_code, True)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, "closed pipe"])
async def test_an_interruption_cancels_the_turn_and_leaves_no_process(
    environment, run_exec, interruption
):
    environment.model.enqueue_replies(SLOW_TOOL)
    process = await start_exec(environment, run_exec, "Go", "--auto", "high", "-o", "stream-json")
    shell_pid = int((await environment.wait_for_file("pid")).read_text())

    if interruption == "closed pipe":
        process._transport.get_pipe_transport(1).close()
    else:
        process.send_signal(interruption)
        assert json.loads((await process.stdout.read()).splitlines()[-1])["status"] == "interrupted"

    assert await process.wait() == 130
    await wait_for_exit(shell_pid)
    if "headless" in run_exec.command:
        await wait_until(lambda: not environment.list_processes())


async def test_a_timeout_gives_the_status_incomplete(environment, run_exec):
    environment.queue_paused_reply("")
    assert run_exec.get_events("Go", "--timeout", "1")[-1]["status"] == "incomplete"


async def test_concurrent_runs_have_separate_output(environment, run_exec):
    environment.model.fallback = lambda request: build_text_reply(
        "Reply to ", request.get_parts()[-1]["text"][-6:]
    )
    # Each headless run is a Node.js process of its own.
    names = [f"run-{n:02}" for n in range(20 if "acp" in run_exec.command else 4)]
    processes = [await start_exec(environment, run_exec, name) for name in names]

    outputs = await asyncio.gather(*(process.communicate() for process in processes))

    assert [out.decode() for out, _ in outputs] == [f"Reply to {name}\n" for name in names]


async def test_tool_hooks_run(environment, run_exec):
    deny = {"type": "command", "command": "echo not today >&2; exit 2"}
    environment.set_gemini_settings(hooks={"BeforeTool": [{"hooks": [deny]}]})
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))

    assert run_exec("Go", "--auto", "high").returncode == 0

    assert "not today" in str(environment.get_last_request().get_parts()[-1])
    assert not (environment.project / "ran").exists()


@pytest.mark.parametrize(
    ("args", "stdin", "cause"),
    [
        (["--nope"], "", "--nope"),
        (["--yolo"], "", "--auto high"),
        (["fix", "the", "bug"], "", "Quote it"),
        (["Go", "--continue", "--ephemeral"], "", "--fork"),
        (["Go", "--worktree"], "", "needs a git repository"),
        (["Go", "--output-schema", "missing.json"], "", "Cannot read missing.json"),
        (["-m"], "", "-m needs a value"),
        ([], "", "no prompt"),
        (["--file", "missing"], "", "Cannot read missing"),
        (["Go", "--continue", "--fork", "ab"], "", "Choose one"),
        (["Go", "--continue"], "", "no session"),
        (["Go", "-m", "nope"], "", "Unknown model"),
        (["-i", "stream-json"], '\n{"schemaVersion": 1}', "line 2: schemaVersion"),
        (
            ["-i", "stream-json"],
            '{"schemaVersion": 2, "type": "prompt", "x": 1}',
            "x is an unknown field",
        ),
    ],
)
async def test_usage_errors_stay_in_stream_json(faulty_environment, args, stdin, cause):
    result = faulty_environment.run_cli("exec", *args, "-o", "stream-json", stdin=stdin)
    error, end = map(json.loads, result.stdout.splitlines())
    assert (error["code"], end["exitCode"], result.returncode, result.stderr) == (
        "usage_error",
        2,
        2,
        "",
    )
    assert cause in error["message"]


async def test_add_dir_and_gemini_flags(environment):
    file = write_file(environment.root / "library/a.txt", "Library text")
    environment.model.enqueue_replies(build_tool_reply("read_file", file_path=str(file)))

    environment.run_cli("exec", "Go", "--add-dir", str(file.parent), "--", "-m", "gemini-2.5-pro")

    request = environment.get_last_request()
    assert (request.model, "Library text" in str(request.get_parts())) == ("gemini-2.5-pro", True)
