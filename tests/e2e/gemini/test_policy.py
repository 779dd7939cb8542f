"""Gemini's settings and policy also apply to the broker's own features."""

from tests.e2e.parity.scripting import build_shell_call, enqueue_calls
from tests.support.editor import expect_error


async def test_disable_yolo_mode_applies_to_exec_and_set_mode(environment):
    environment.set_gemini_settings(security={"disableYoloMode": True})
    enqueue_calls(environment, build_shell_call("touch ran"))

    for backend in ("acp", "headless"):
        process = environment.run_cli("exec", "Go", "--auto", "high", "--backend", backend)
        assert (process.returncode, "disabled" in process.stderr) == (2, True)
    session = await environment.start_session()
    await expect_error(session.request("set_mode", modeId="yolo"))

    assert "yolo" not in str(session.open_response["modes"])
    assert not environment.model.requests


async def test_only_valid_retention_settings_delete_sessions(environment):
    async def count_sessions_after_a_start(**retention):
        environment.set_gemini_settings(general={"sessionRetention": retention})
        await editor.new_session()
        entries = environment.run_cli_json("sessions", "list")
        return sum(entry["sessionId"] in session_ids for entry in entries)

    editor, session_ids = await environment.start_editor(), []
    for _ in range(3):
        session = await editor.new_session()
        session_ids.append(session.id)
        await session.prompt("Hi")
        await session.request("close")

    assert await count_sessions_after_a_start(enabled=True, maxAge="1y", maxCount=1) == 3
    assert await count_sessions_after_a_start(enabled=True, maxAge="30d", maxCount=1) <= 1
