"""Codex and Vercel's AI SDK, as clients of the gateway."""

import json
from pathlib import Path

from acp_clients.demo.model import build_chunk, build_text_reply, build_tool_reply
from tests.support.environment import write_file
from tests.support.gateway import TOKEN
from tests.support.programs import CODEX

AI_SDK_CLIENT = Path(__file__).with_name("ai_sdk_client.mjs")
OFFLINE_CODEX_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
"""
THOUGHT = build_chunk({"text": "Look first.", "thought": True})


def build_signed_call(name, **args):
    return {"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"}


def get_signatures(request):
    return [part.get("thoughtSignature") for part in request.get_parts() if "functionCall" in part]


def get_tool_outputs(request):
    parts = [part for part in request.get_parts() if "functionResponse" in part]
    return [part["functionResponse"]["response"]["output"] for part in parts]


async def test_codex_runs_tools_without_a_warning(environment, gateway):
    provider = environment.run_cli("setup", "codex").stdout
    provider = provider.replace("http://127.0.0.1:8741/v1", gateway.url)
    write_file(environment.home / ".codex" / "config.toml", OFFLINE_CODEX_CONFIG + provider)
    patch = "*** Begin Patch\n*** Add File: added\n+text\n*** End Patch\n"
    environment.model.enqueue_replies(
        [
            THOUGHT,
            build_chunk(build_signed_call("exec_command", cmd="echo $((6 * 7))")),
            *build_tool_reply("apply_patch", input=patch),
        ],
        build_text_reply("Done."),
    )

    flags = ("--skip-git-repo-check", "--sandbox", "danger-full-access")
    env = {"GEMINI_BROKER_GATEWAY_TOKEN": TOKEN}
    result = environment.run("node", CODEX, "exec", *flags, "Compute it", env=env)

    assert (result.returncode, result.stdout) == (0, "Done.\n"), result.stderr
    assert "metadata" not in result.stderr.lower()
    assert (environment.project / "added").read_text() == "text\n"
    assert "\n42\n" in get_tool_outputs(environment.get_last_request())[0]
    assert get_signatures(environment.get_last_request()) == ["c2ln", None]


async def test_ai_sdk_streams_calls_tools_and_parses_structured_output(environment, gateway):
    for api in ("responses", "chat"):
        environment.model.enqueue_replies(
            [
                THOUGHT,
                build_chunk({"text": "Wait."}, build_signed_call("weather", city="Oslo")),
                *build_tool_reply("weather", city="Bergen"),
            ],
            [THOUGHT, *build_text_reply("It ", "snows.")],
            build_text_reply('{"degrees": -3}'),
        )

        result = environment.run("node", AI_SDK_CLIENT, gateway.url, TOKEN, api)

        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout) == {
            "deltas": ["Wait.", "It ", "snows."],
            "output": {"degrees": -3},
        }
        request = environment.get_last_request()
        assert request.get_text() == "Weather?\nWait.\nIt snows.\nIn degrees?"
        assert get_tool_outputs(request) == ["Snow in Oslo", "Snow in Bergen"]
        assert get_signatures(request) == ["c2ln", None]
        assert request.body["generationConfig"]["responseJsonSchema"]["required"] == ["degrees"]
