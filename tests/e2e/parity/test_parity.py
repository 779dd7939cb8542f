"""The tool results and the final files are the same as under `gemini -p`."""

import json
import re

import pytest

from tests.e2e.parity import differences
from tests.e2e.parity.runner import assert_parity, run_on_all_front_ends
from tests.e2e.parity.scripting import (
    build_call,
    build_deny_rule,
    build_hook,
    build_output_hook,
    build_shell_call,
    build_subagent_calls,
    configure_mcp_server,
    write_policy,
    write_subagent,
)
from tests.support.environment import write_file
from tests.support.programs import ROOT

UNAPPROVED = differences.UNAPPROVED_CALL.reason
HOOK_EVENTS = [
    *("SessionStart", "BeforeAgent", "PreCompress", "BeforeModel", "BeforeToolSelection"),
    *("AfterModel", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd", "Notification"),
]


def build_write_call(path):
    return build_call("write_file", file_path=path, content="text\n")


def build_read_call(path, **args):
    return build_call("read_file", file_path=path, **args)


def list_declared_tools(request):
    return {tool["name"] for tool in request.body["tools"][0]["functionDeclarations"]}


def assert_results_contain(outcome, fragments):
    for result, fragment in zip(outcome.results, fragments, strict=True):
        assert fragment in result, result[:1000]


def test_docs_list_every_intended_difference():
    documentation = " ".join((ROOT / "docs" / "repairs.md").read_text().split())
    assert [entry for entry in differences.DIFFERENCES if entry.reason not in documentation] == []


async def test_every_built_in_tool(environment):
    environment.set_gemini_settings(model={"name": "gemini-2.5-pro"})
    project = environment.project
    write_file(project / "src" / "a.txt", "alpha\nbravo\ncharlie\n")
    write_file(project / "crlf.txt", b"one\r\ntwo\r\n")
    write_file(project / "bom.txt", b"\xef\xbb\xbfone\n")
    write_file(project / "utf16.txt", "wide text".encode("utf-16"))
    write_file(project / "a.png", b"\x89PNG\r\n\x1a\nimage")
    write_file(project / "a.bin", bytes(range(256)))
    write_file(project / "long.txt", "".join(f"line {index}\n" for index in range(3000)))
    write_file(environment.root / "outside.txt", "outside")
    skill = "---\nname: greet\ndescription: Greets\n---\nSay hello.\n"
    write_file(environment.gemini_home / "skills" / "greet" / "SKILL.md", skill)
    configure_mcp_server(environment)

    def build_edit_call(path, old):
        args = {"old_string": old, "new_string": "edited", "instruction": "Edit"}
        return build_call("replace", file_path=path, **args)

    cases = [
        (build_call("list_directory", dir_path="."), "crlf.txt"),
        (build_call("glob", pattern="src/*.txt"), "a.txt"),
        (build_call("grep_search", pattern="bravo"), "L2"),
        (build_read_call("src/a.txt", start_line=2, end_line=2), "bravo"),
        (build_read_call("crlf.txt"), "two"),
        (build_read_call("bom.txt"), "one"),
        (build_read_call("utf16.txt"), "wide text"),
        (build_read_call("a.png"), "image/png"),
        (build_read_call("a.bin"), "binary"),
        (build_read_call("long.txt"), "truncated"),
        (build_read_call("missing.txt"), "not found"),
        (build_read_call("../outside.txt"), "not in workspace"),
        (build_call("read_file"), "file_path"),
        (build_write_call("new/b.txt"), "created"),
        (build_write_call("src/a.txt"), "overwrote"),
        (build_edit_call("crlf.txt", "two"), "Successfully"),
        (build_edit_call("bom.txt", "one"), differences.BOM_IN_EDIT_RESULT.reason),
        (build_edit_call("new/b.txt", "absent"), "error"),
        (build_shell_call("echo out; echo err >&2; exit 3"), "Exit Code: 3"),
        (build_shell_call("cat; echo end of input"), "end of input"),
        (build_shell_call("seq 1 60000"), "Output too large"),
        (build_shell_call("pwd", dir_path="src"), "project/src"),
        (build_call("list_background_processes"), "No background"),
        (build_call("read_background_output", pid=1), "error"),
        (build_call("google_web_search", query="query"), "scripted"),
        (build_call("web_fetch", prompt=f"Read {environment.model.url}/page"), "Blocked Host"),
        (build_call("write_todos", todos=[{"description": "A", "status": "pending"}]), "pending"),
        (build_call("update_topic", title="Topic", strategic_intent="Test"), "Topic"),
        (build_call("activate_skill", name="greet"), "Say hello."),
    ]
    batch = [
        (build_call("list_mcp_resources"), "probe://note"),
        (build_call("read_mcp_resource", uri="probe://note"), "resource text"),
        (build_call("mcp_probe_getenv", name="NODE_OPTIONS"), "NODE_OPTIONS=unset"),
        (build_call("mcp_probe_touch", name="from-mcp"), "created"),
        (build_call("mcp_probe_touch", name="missing/file"), "No such file"),
    ]
    steps = [*(call for call, _ in cases), [call for call, _ in batch]]

    terminal, editor, _ = await assert_parity(environment, steps)

    assert_results_contain(terminal, [fragment for _, fragment in cases + batch])
    assert terminal.files["crlf.txt"] == b"one\r\nedited\r\n"
    called_tools = {call["functionCall"]["name"] for call, _ in cases + batch}
    tested_elsewhere = {"invoke_agent", "mcp_probe_pid", "enter_plan_mode"}
    assert list_declared_tools(terminal.requests[0]) - tested_elsewhere == called_tools
    assert list_declared_tools(editor.requests[0]) - tested_elsewhere == {*called_tools, "ask_user"}


@pytest.mark.parametrize(
    ("level", "expected_files"),
    [
        ("low", []),
        ("medium", ["generalist", "main", "scribe"]),
        ("high", ["generalist", "generalist.ran", "main", "main.ran", "scribe", "scribe.ran"]),
    ],
)
async def test_modes_apply_to_the_main_agent_and_to_subagents(environment, level, expected_files):
    write_subagent(environment)
    write_file(environment.project / "a.txt", "alpha")

    def build_calls(name):
        return [
            build_read_call("a.txt"),
            build_write_call(name),
            build_shell_call(f"touch {name}.ran"),
        ]

    steps = build_calls("main")
    for name in ("generalist", "scribe"):
        steps += build_subagent_calls(name, *build_calls(name))

    terminal, *_ = await assert_parity(environment, steps, level)

    assert sorted(terminal.files) == ["a.txt", *expected_files]
    assert sum("alpha" in result for result in terminal.results) == 3
    assert terminal.results.count(UNAPPROVED) == 6 - len(expected_files)


async def test_every_hook_event_fires(environment):
    hooks = {event: [build_hook(f"echo {event} >> hooks.log")] for event in HOOK_EVENTS}
    environment.set_gemini_settings(hooks=hooks)
    steps = [build_call("list_directory", dir_path=".."), build_call("glob", pattern="none")]

    outcomes = await run_on_all_front_ends(environment, [*steps, build_write_call("a")], "low")

    terminal, editor, unattended = (outcome.files["hooks.log"].split() for outcome in outcomes)
    assert {event.decode() for event in editor} == set(HOOK_EVENTS), differences.NOTIFICATION_HOOK
    # `gemini -p` does not know the last tool, so no BeforeTool hook fires for it.
    last_index = max(index for index, event in enumerate(unattended) if event == b"BeforeTool")
    assert [event for event in editor if event != b"Notification"] == unattended
    assert unattended[:last_index] + unattended[last_index + 1 :] == terminal


async def test_hooks_deny_rewrite_annotate_and_stop(environment):
    def build_context(text):
        return {"hookSpecificOutput": {"additionalContext": text}}

    rewrite = {"hookSpecificOutput": {"tool_input": {"command": "touch rewritten"}}}
    environment.set_gemini_settings(
        hooks={
            "SessionStart": [build_output_hook(build_context("start context"))],
            "BeforeAgent": [build_output_hook(build_context("agent context"))],
            "BeforeTool": [build_output_hook(rewrite, "run_shell_command")],
            "AfterTool": [
                build_output_hook(build_context("tool context"), "glob"),
                build_output_hook({"decision": "deny", "reason": "withheld"}, "list_directory"),
                build_output_hook({"continue": False, "stopReason": "enough"}, "write_file"),
            ],
        }
    )
    deny_reads = {"BeforeTool": [build_hook("echo no reading >&2; exit 2", "read_file")]}
    environment.install_extension("safety", {"hooks/hooks.json": json.dumps({"hooks": deny_reads})})
    write_file(environment.project / "a.txt", "private text")
    steps = [
        build_read_call("a.txt"),
        *build_subagent_calls("generalist", build_read_call("a.txt")),
        build_shell_call("touch original"),
        build_call("glob", pattern="a.*"),
        build_call("list_directory", dir_path="."),
        build_write_call("last"),
    ]

    outcomes = await assert_parity(environment, steps)

    fragments = ["no reading", "no reading", "Done", "modified by a hook", "tool context"]
    assert_results_contain(outcomes[0], [*fragments, "withheld"])
    assert sorted(outcomes[0].files) == ["a.txt", "last", "rewritten"]
    for outcome in outcomes:
        assert re.search(r"(?s)start context.*Go.*agent context", outcome.requests[0].get_text())
        assert "private text" not in str(outcome.requests)


async def test_policy_tiers_and_settings_files(environment):
    home, project = environment.home, environment.project
    environment.set_gemini_settings(
        adminPolicyPaths=["$HOME/admin"],
        tools={"truncateToolOutputThreshold": 50_000, "exclude": ["google_web_search"]},
        context={"fileName": "RULES.md"},
    )
    configure_mcp_server(environment, excludeTools=["touch"], env={"VALUE": "$HOME"})
    workspace_settings = '// A comment\n{"tools": {"truncateToolOutputThreshold": 500}}'
    write_file(project / ".gemini" / "settings.json", workspace_settings)
    write_file(project / ".gemini" / ".env", "FROM_DOTENV=dotenv value")
    write_policy(home / "admin" / "a.toml", build_deny_rule("mkdir", denyMessage="Admin rule"))
    write_policy(
        environment.gemini_home / "policies" / "a.toml",
        build_deny_rule("touch", denyMessage="User rule"),
        build_deny_rule("mkdir", decision="allow", priority=999),
        build_deny_rule("ln", denyMessage="Plan rule", modes=["plan"]),
    )
    write_file(environment.gemini_home / "policies" / "invalid.toml", "[[rule")
    write_file(project / ".git" / "HEAD", "ref: refs/heads/main\n")
    write_file(project / ".gitignore", "ignored.txt\n")
    write_file(project / ".geminiignore", "private.txt\n")
    for name in ("ignored.txt", "private.txt", ".env.production", "nested/a.txt"):
        write_file(project / name, "file text")
    write_file(project / "nested" / "RULES.md", "Nested rule")
    cases = [
        (build_shell_call("touch a"), "User rule"),
        (build_shell_call("echo a && touch a"), "User rule"),
        (build_shell_call("mkdir b"), "Admin rule"),
        (build_shell_call("ln .gitignore linked"), "PGID"),
        (build_shell_call("seq 1000"), "Output too large"),
        (build_shell_call("printenv FROM_DOTENV"), "dotenv value"),
        (build_call("google_web_search", query="a"), UNAPPROVED),
        (build_call("mcp_probe_touch", name="c"), UNAPPROVED),
        (build_call("mcp_probe_getenv", name="VALUE"), f"VALUE={home}"),
        (build_read_call("ignored.txt"), "ignore"),
        (build_read_call("private.txt"), "ignore"),
        (build_read_call(".env.production"), "error"),
        (build_read_call("nested/a.txt"), "Nested rule"),
    ]

    terminal, *_ = await assert_parity(environment, [call for call, _ in cases])

    assert_results_contain(terminal, [fragment for _, fragment in cases])


async def test_core_tools_setting(environment):
    environment.set_gemini_settings(tools={"core": ["glob", "run_shell_command(touch)"]})
    steps = [build_shell_call("touch a"), build_shell_call("mkdir b"), build_write_call("c")]

    terminal, *_ = await assert_parity(environment, steps)

    assert (list(terminal.files), terminal.results[1:]) == (["a"], [UNAPPROVED] * 2)


@pytest.mark.parametrize("source", ["parent rule", "trust disabled", "variable"])
async def test_each_source_of_trust_enables_workspace_configuration(environment, source):
    project = environment.project
    environment.remove_trust_rules()
    if source == "parent rule":
        rules = {str(environment.root / "sibling"): "TRUST_PARENT"}
        write_file(environment.gemini_home / "trustedFolders.json", json.dumps(rules))
    elif source == "variable":
        environment.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    else:
        environment.set_gemini_settings(security={"folderTrust": {"enabled": False}})
    write_file(project / "GEMINI.md", "Project rule")
    write_file(project / ".gemini" / "settings.json", '{"tools": {"exclude": ["write_file"]}}')

    outcomes = await assert_parity(
        environment, [build_write_call("a"), build_shell_call("touch b")]
    )

    for outcome in outcomes:
        assert "Project rule" in str(outcome.requests[0].body)
        assert {"a", "b"} & outcome.files.keys() == {"b"}


async def test_a_distrust_rule_overrides_a_trusted_parent(environment):
    rules = {str(environment.root): "TRUST_FOLDER", str(environment.project): "DO_NOT_TRUST"}
    write_file(environment.gemini_home / "trustedFolders.json", json.dumps(rules))
    write_file(environment.project / "GEMINI.md", "Project rule")

    assert environment.run("gemini", "-p", "Go").returncode == 55
    assert environment.run_cli("exec", "Go").returncode == 2
    session = await environment.start_session()
    await session.prompt("Go")

    [request] = environment.model.requests
    assert "Project rule" not in str(request.body), differences.UNTRUSTED_DIRECTORY
    assert not session.editor.get_calls("session/request_permission")


async def test_exec_ignores_allow_rules_and_server_trust(environment):
    configure_mcp_server(environment, trust=True)
    allow_rule = {"toolName": "write_file", "decision": "allow"}
    write_policy(environment.home / "admin" / "a.toml", allow_rule)
    environment.set_gemini_settings(
        adminPolicyPaths=["$HOME/admin"], tools={"allowed": ["run_shell_command(touch)"]}
    )
    steps = [
        build_call("mcp_probe_getenv", name="HOME"),
        build_call("mcp_probe_touch", name="a"),
        build_shell_call("touch b"),
        build_write_call("c"),
    ]

    terminal, editor, unattended = await run_on_all_front_ends(environment, steps, "low")

    assert (editor.results, editor.files) == (terminal.results, terminal.files)
    assert sorted(terminal.files) == ["a", "b", "c"]
    assert unattended.results == [terminal.results[0], *[UNAPPROVED] * 3], differences.ALLOW_RULES
    assert not unattended.files


async def test_exec_at_medium_denies_web_fetch_and_plan_mode(environment):
    steps = [
        build_call("web_fetch", prompt=f"Read {environment.model.url}/page"),
        build_call("enter_plan_mode", reason="Plan"),
    ]

    terminal, editor, unattended = await run_on_all_front_ends(environment, steps, "medium")

    assert editor.results[0] == terminal.results[0] != UNAPPROVED
    assert unattended.results[0] == UNAPPROVED, differences.NETWORK_AT_MEDIUM
    assert "Plan mode" in terminal.results[1]
    assert editor.results[1] == unattended.results[1] == UNAPPROVED, differences.PLAN_MODE
