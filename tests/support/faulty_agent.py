"""A fake Gemini, for faults and loads that the real one cannot produce on demand.

A prompt's first word is a key of `COMMANDS`, and the other words are its arguments.
"""

import json
import os
import signal
import sys
import time
import uuid

SESSION_FIELDS = {
    "modes": {"availableModes": [{"id": "default", "name": "Default"}], "currentModeId": "default"},
    "models": {"availableModels": [{"modelId": "fake", "name": "Fake"}], "currentModelId": "fake"},
    "futureField": 1,
    "_meta": {"agent": "own"},
}


def encode_message(**message):
    return json.dumps({"jsonrpc": "2.0", **message}) + "\n"


def write_stdout(text):
    sys.stdout.write(text)
    sys.stdout.flush()


def encode_chunk(session_id, text, envelope=None, **fields):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    params = {"sessionId": session_id, "update": update | fields, **(envelope or {})}
    return encode_message(method="session/update", params=params)


def exit_with_error(session_id):
    sys.exit(f"fatal: simulated crash with {os.environ['GEMINI_API_KEY']}")


def write_non_acp_output(session_id):
    write_stdout('Loaded cached credentials.\n{"not": "acp"}\n[1]\n')
    write_stdout(encode_message(method="log", params={"sessionId": session_id}))


def send_chunks(session_id, count, size, envelope=None):
    """Fills a template, so that the broker is the slower side."""
    template = encode_chunk(session_id, "%s", envelope)
    for start in range(0, int(count), 100):
        numbers = range(start, min(start + 100, int(count)))
        texts = (f"{number} ".ljust(int(size)) for number in numbers)
        write_stdout("".join(template % text for text in texts))


def send_unjoinable_chunks(session_id, count, size):
    """With `_meta`, the broker relays each chunk on its own."""
    send_chunks(session_id, count, size, {"_meta": {}})


def send_timed_chunks(session_id, count):
    for _ in range(int(count)):
        time.sleep(0.005)
        write_stdout(encode_chunk(session_id, "tick ", sentAt=time.monotonic()))


def hang_ignoring_sigterm(session_id):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    write_stdout(encode_chunk(session_id, "stuck"))
    time.sleep(600)


def send_vendor_extensions(session_id):
    params = {"sessionId": session_id}
    update = {"sessionUpdate": "future_kind", "size": 3}
    write_stdout(
        encode_message(
            method="session/update", params={**params, "update": update, "_meta": {"a": 1}}
        )
    )
    write_stdout(encode_message(method="_vendor/note", params=params))
    write_stdout(encode_message(id="q", method="_vendor/ask", params=params))
    write_stdout(encode_chunk(session_id, sys.stdin.readline()))


def send_optional_updates(session_id):
    for kind in ("plan_removed", "compaction_update", "subagent_update"):
        params = {"sessionId": session_id, "update": {"sessionUpdate": kind}}
        write_stdout(encode_message(method="session/update", params=params))


def request_file(session_id, path):
    write_stdout(
        encode_message(
            id="q", method="fs/read_text_file", params={"sessionId": session_id, "path": path}
        )
    )
    write_stdout(encode_chunk(session_id, sys.stdin.readline()))


COMMANDS = {
    "crash": exit_with_error,
    "non-acp": write_non_acp_output,
    "burst": send_chunks,
    "flood": send_unjoinable_chunks,
    "tick": send_timed_chunks,
    "hang": hang_ignoring_sigterm,
    "extensions": send_vendor_extensions,
    "optional": send_optional_updates,
    "read": request_file,
}


def handle_prompt(params):
    session_id, text = params["sessionId"], params["prompt"][-1].get("text", "")
    command, _, arguments = text.partition(" ")
    if command in COMMANDS:
        COMMANDS[command](session_id, *arguments.split())
    write_stdout(encode_chunk(session_id, text if command == "echo" else "done"))
    return {"stopReason": "end_turn", "sawMeta": params.get("_meta")}


def main():
    if "--list-models" in sys.argv:
        return
    if os.path.exists("refuse-to-start"):
        sys.exit("simulated startup failure")
    while os.path.exists("hang-at-start"):
        time.sleep(600)
    while line := sys.stdin.readline():
        request = json.loads(line)
        if "id" not in request:
            continue
        method, params = request["method"], request["params"]
        if method == "session/prompt":
            result = handle_prompt(params)
        elif method in ("session/new", "session/load"):
            result = {"sessionId": params.get("sessionId") or str(uuid.uuid4()), **SESSION_FIELDS}
        elif method == "_gemini/auth_status":
            result = {"method": "gemini-api-key"}
        else:
            result = {"protocolVersion": 1, "echo": params}
            if method == "initialize":
                result["_meta"] = {"gemini": {"bridge": True, "version": "0.74.1"}}
        write_stdout(encode_message(id=request["id"], result=result))


main()
