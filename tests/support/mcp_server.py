"""A stdio MCP server with tools, a resource and a prompt. With `silent` it never responds."""

import json
import os
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "probe", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": "pid", "description": "Its pid", "inputSchema": {"type": "object"}},
            {"name": "touch", "description": "Creates a file", "inputSchema": SCHEMA},
            {
                "name": "getenv",
                "description": "Reads an environment variable",
                "inputSchema": SCHEMA,
                "annotations": {"readOnlyHint": True},
            },
        ]
    },
    "prompts/list": {
        "prompts": [{"name": "greet", "arguments": [{"name": "person", "required": True}]}]
    },
    "resources/list": {"resources": [{"uri": "probe://note", "name": "note"}]},
    "resources/read": {"contents": [{"uri": "probe://note", "text": "resource text"}]},
}


def call_tool(tool, arguments):
    if tool == "touch":
        Path(arguments["name"]).touch()
        return "created"
    if tool == "getenv":
        return f"{arguments['name']}={os.environ.get(arguments['name'], 'unset')}"
    return f"server pid {os.getpid()}"


def build_result(method, params):
    if method == "prompts/get":
        text = f'Greet "{params["arguments"]["person"]}".'
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    if method != "tools/call":
        return RESULTS.get(method, {})
    try:
        text = call_tool(params["name"], params.get("arguments", {}))
    except OSError as error:
        return {"content": [{"type": "text", "text": error.strerror}], "isError": True}
    return {"content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and "silent" not in sys.argv:
        result = build_result(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
