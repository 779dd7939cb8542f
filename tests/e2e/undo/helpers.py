from pathlib import Path

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.support.editor import FILE_CAPABILITIES, RpcErrorResponse, select_option

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))
TURNS = {"session": {"notices": {}}, "_meta": {"broker": {"turns": True, "rewind": True}}}


def build_write(path, content):
    return build_tool_reply("write_file", file_path=str(path), content=content)


def build_replace(path, old, new):
    return build_tool_reply(
        "replace", file_path=str(path), old_string=old, new_string=new, instruction="Edit"
    )


def build_command(command):
    return build_tool_reply("run_shell_command", command=command, description="Run")


async def run_turn(environment, session, prompt, *tool_replies):
    """Returns the last tool result, as the model received it."""
    environment.model.enqueue_replies(*tool_replies, build_text_reply(f"Answer to {prompt}"))
    assert (await session.prompt(prompt))["stopReason"] == "end_turn"
    return str(environment.get_last_request().get_parts()[-1])


def call_broker(session, name, **params):
    return session.editor.request(f"_broker/{name}", {"sessionId": session.id, **params})


def list_turn_ids(session):
    markers = session.editor.get_calls("_broker/turn")
    return [item["turnId"] for item in markers if item["state"] == "started" and "turnId" in item]


def run_before_approval(session, action):
    async def approve(params):
        await action()
        return await select_option("allow_once")(params)

    session.editor.handlers["session/request_permission"] = approve


async def start_buffered_session(environment, buffers, encoding="utf-8", **options):
    """Starts an editor whose unsaved texts are in `buffers`, by path."""
    session = await environment.start_session(capabilities=FILE_CAPABILITIES | TURNS, **options)

    async def read(params):
        path = Path(params["path"])
        if path not in buffers and not path.exists():
            raise RpcErrorResponse({"code": -32002, "message": "Resource not found"})
        return {"content": buffers.get(path) or path.read_text(encoding, "replace")}

    async def write(params):
        buffers.pop(Path(params["path"]), None)
        Path(params["path"]).write_text(params["content"], encoding, "replace")
        return {}

    session.editor.handlers |= {"fs/read_text_file": read, "fs/write_text_file": write}
    return session
