"""Builds the scripted model's tool calls and Gemini's configuration files."""

import json

from acp_clients.demo.model import build_chunk
from tests.support.environment import write_file


def build_call(tool, /, **args):
    return {"functionCall": {"name": tool, "args": args}}


def build_shell_call(command, **args):
    return build_call("run_shell_command", command=command, **args)


def build_reply(*calls):
    return [build_chunk(*calls, finish="STOP")]


def enqueue_calls(environment, *calls):
    """Queues one model response for each call."""
    environment.model.enqueue_replies(*map(build_reply, calls))


def list_tool_results(requests):
    """Returns the tool results in `requests`, in the order in which the model received them."""
    results = []
    for request in requests:
        parts = request.body["contents"][-1]["parts"]
        for part in parts:
            if response := part.get("functionResponse"):
                fields = {key: value for key, value in response.items() if key != "id"}
                results.append(json.dumps(fields, ensure_ascii=False))
            elif "inlineData" in part:
                results[-1] += json.dumps(part)
    return results


async def run_calls(environment, session, *calls):
    """Runs a turn in which the model makes `calls` one by one. Returns their results."""
    first_index = len(environment.model.requests)
    enqueue_calls(environment, *calls)
    assert (await session.prompt("Go"))["stopReason"] == "end_turn"
    return list_tool_results(environment.model.requests[first_index:])


def write_policy(path, *rules):
    tables = (
        "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
        for rule in ({"priority": 500, **rule} for rule in rules)
    )
    write_file(path, "".join(tables))


def build_deny_rule(command_prefix, **fields):
    rule = {"toolName": "run_shell_command", "commandPrefix": command_prefix, "decision": "deny"}
    return {**rule, **fields}


def build_hook(command, matcher=None):
    definition = {"hooks": [{"type": "command", "command": command}]}
    return {**definition, "matcher": matcher} if matcher else definition


def build_output_hook(output, matcher=None):
    return build_hook(f"echo '{json.dumps(output)}'", matcher)


def configure_mcp_server(environment, **fields):
    server = environment.describe_mcp_server()
    settings = {"command": server["command"], "args": server["args"], **fields}
    environment.set_gemini_settings(mcpServers={"probe": settings})


def write_subagent(environment):
    """Defines the custom subagent `scribe`."""
    definition = (
        "---\nname: scribe\ndescription: Writes files\n"
        "tools: [read_file, write_file, run_shell_command]\n---\nYou write files.\n"
    )
    write_file(environment.gemini_home / "agents" / "scribe.md", definition)


def build_subagent_calls(name, *calls):
    """Returns the call that starts the subagent `name`, its `calls`, and the call that ends it."""
    result = {"result": {"response": "Done"} if name == "generalist" else "Done"}
    return [
        build_call("invoke_agent", agent_name=name, prompt="Do it"),
        *calls,
        build_call("complete_task", **result),
    ]


# The scripted model's response to every request that is not streamed.
SUMMARY_TEXT = "complexity_reasoning"


async def fill_context(environment, session, label, token_count):
    """Runs a turn whose reply starts with `label` and reports `token_count` input tokens."""
    chunk = build_chunk({"text": f"{label} " + " ".join(map(str, range(600)))}, finish="STOP")
    usage = {"promptTokenCount": token_count, "candidatesTokenCount": 1}
    environment.model.enqueue_replies([{**chunk, "usageMetadata": usage}])
    await session.prompt("Go")
