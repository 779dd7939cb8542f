"""A fake ACP agent that runs many turns at once. It replaces both Gemini and a second agent."""

import asyncio
import itertools
import json
import signal
import sys
import uuid
from pathlib import Path

from prompts import AGENT_LINE, ORIGINAL_LINE, PROMPT_PATTERN, list_words

MODELS = {"availableModels": [{"modelId": "m", "name": "M"}], "currentModelId": "m"}
INITIALIZE_RESULT = {
    "protocolVersion": 1,
    "agentCapabilities": {"loadSession": True, "sessionCapabilities": {"close": {}}},
    "_meta": {"gemini": {"bridge": True, "version": "0.74.1"}, "steering": {"supported": True}},
}
OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind}
    for kind in ("allow_once", "allow_always", "reject_once")
]

turn_tasks, pending_responses, request_ids = {}, {}, itertools.count()


def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


async def send_request(method, **params):
    """Returns the result, or an empty dictionary after an error."""
    request_id = next(request_ids)
    response = pending_responses[request_id] = asyncio.Future()
    send_message(id=request_id, method=method, params=params)
    return (await response).get("result") or {}


async def run_tool(session_id, turn_name, action):
    path = str(Path(f"{turn_name}.txt").absolute())
    if action == "edit":
        file = await send_request("fs/read_text_file", sessionId=session_id, path=path)
    tool_call = {"toolCallId": turn_name, "title": f"{turn_name}.txt", "kind": "edit"}
    response = await send_request(
        "session/request_permission", sessionId=session_id, toolCall=tool_call, options=OPTIONS
    )
    if not response.get("outcome", {}).get("optionId", "").startswith("allow"):
        return
    if action == "run":
        Path(f"{turn_name}.out").touch()
    elif file:
        content = file["content"].replace(ORIGINAL_LINE, AGENT_LINE)
        await send_request("fs/write_text_file", sessionId=session_id, path=path, content=content)


async def run_turn(request_id, session_id, prompt):
    turn_name, word_count, action = PROMPT_PATTERN.findall(json.dumps(prompt))[-1]
    try:
        if action != "say":
            await run_tool(session_id, turn_name, action)
        for word in list_words(turn_name, word_count):
            content = {"type": "text", "text": word}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            send_message(
                method="session/update", params={"sessionId": session_id, "update": update}
            )
            await asyncio.sleep(0)
        send_message(id=request_id, result={"stopReason": "end_turn"})
    except asyncio.CancelledError:
        send_message(id=request_id, result={"stopReason": "cancelled"})


async def main():
    lines = asyncio.StreamReader(limit=2**26)
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async for line in lines:
        message = json.loads(line)
        method, params = message.get("method"), message.get("params", {})
        session_id = params.get("sessionId") or str(uuid.uuid4())
        if method is None:
            if not (response := pending_responses.pop(message["id"])).done():
                response.set_result(message)
        elif method == "session/prompt":
            turn = run_turn(message["id"], session_id, params["prompt"])
            turn_tasks[session_id] = asyncio.create_task(turn)
            await asyncio.sleep(0)
        elif method == "session/cancel":
            turn_tasks[session_id].cancel()
        elif method == "initialize":
            send_message(id=message["id"], result=INITIALIZE_RESULT)
        elif method in ("session/new", "session/load"):
            send_message(id=message["id"], result={"sessionId": session_id, "models": MODELS})
        elif "id" in message:
            send_message(id=message["id"], result={})


signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A traceback would reach the log of the broker.
asyncio.run(main())
