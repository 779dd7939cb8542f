"""No edit loses text."""

import asyncio
import codecs
import os

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.e2e.undo.helpers import (
    TEN_LINES,
    build_command,
    build_replace,
    build_write,
    call_broker,
    run_before_approval,
    run_turn,
    start_buffered_session,
)
from tests.support.editor import select_option
from tests.support.environment import write_file
from tests.support.programs import BROKER

AGENT_TEXT = TEN_LINES.replace("line 1\n", "agent\n")


async def test_a_change_during_the_approval_is_kept(environment):
    path, buffers = environment.project / "a.txt", {}
    session = await start_buffered_session(environment, buffers)

    async def save(text):
        path.write_text(text)

    async def type_text(text):
        buffers[path] = text

    for edit in (save, type_text):
        for reply in (build_write(path, AGENT_TEXT), build_replace(path, "line 1\n", "agent\n")):
            path.write_text(TEN_LINES)
            run_before_approval(
                session, lambda edit=edit: edit(TEN_LINES.replace("line 5", "user"))
            )
            await run_turn(
                environment,
                session,
                "Edit",
                build_tool_reply("read_file", file_path=str(path)),
                reply,
            )
            assert path.read_text() == AGENT_TEXT.replace("line 5", "user")

    path.write_text(TEN_LINES)
    conflicting_text = TEN_LINES.replace("line 1\n", "user\n")
    run_before_approval(session, lambda: save(conflicting_text))
    result = await run_turn(
        environment, session, "Edit", build_replace(path, "line 1\n", "agent\n")
    )
    assert "line 1 has been changed" in result
    assert path.read_text() == conflicting_text
    assert session.get_tool_statuses()[-1] == "failed"


async def test_a_write_keeps_what_changed_after_the_model_read_the_file(environment):
    path = write_file(environment.project / "a.txt", TEN_LINES)
    session = await environment.start_session()
    await run_turn(environment, session, "Read", build_tool_reply("read_file", file_path=str(path)))
    path.write_text(TEN_LINES.replace("line 5", "user"))

    await run_turn(environment, session, "Write", build_write(path, AGENT_TEXT))
    [approved] = session.editor.get_calls("session/request_permission")[-1]["toolCall"]["content"]
    assert approved["newText"] == path.read_text() == AGENT_TEXT.replace("line 5", "user")

    # The model has still not seen line 5.
    await run_turn(environment, session, "Again", build_write(path, AGENT_TEXT + "more\n"))
    assert path.read_text() == AGENT_TEXT.replace("line 5", "user") + "more\n"
    result = await run_turn(environment, session, "Undo", build_write(path, AGENT_TEXT + "more\n"))
    assert "Read it again" in result


@pytest.mark.parametrize("event", ["restart", "fork", "rewind", "revert", "command"])
async def test_the_merge_base_outlasts_an_event(environment, event):
    path = write_file(environment.project / "a.txt", TEN_LINES)
    environment.run("git", "init")
    session = await environment.start_session()
    await run_turn(environment, session, "Read", build_tool_reply("read_file", file_path=str(path)))
    path.write_text(TEN_LINES.replace("line 5", "user"))
    edit = build_replace(path, "line 9", "edited")
    if event == "command":
        edit = build_command("sed -i 's/line 9/edited/' a.txt")
    await run_turn(environment, session, "Edit", edit)
    known_text = TEN_LINES.replace("line 9", "edited")
    assert path.read_text() == known_text.replace("line 5", "user")
    if event == "restart":
        await session.editor.quit()
        environment.run_cli("daemon", "stop")
        session = await (await environment.start_editor()).open_session(session.id)
    elif event == "fork":
        session = await session.editor.open_session(session.id, "fork")
    elif event != "command":
        await call_broker(session, event, **({"turnIndex": 1} if event == "rewind" else {}))
        known_text = TEN_LINES
    content = (
        known_text.replace("line 1\n", "agent\n").replace("line 9", "9").replace("edited", "9")
    )

    await run_turn(environment, session, "Write", build_write(path, content))

    assert path.read_text() == content.replace("line 5", "user")


async def test_an_edit_back_to_the_saved_text_is_applied(environment):
    path = write_file(environment.project / "a.py", "f(1, 2)\n")
    buffers = {path: "f(1 2)\n"}
    session = await start_buffered_session(environment, buffers)

    await run_turn(environment, session, "Fix", build_write(path, "f(1, 2)\n"))

    assert buffers == {}
    assert path.read_text() == "f(1, 2)\n"


async def test_the_second_of_two_approved_writes_does_not_overwrite_the_first(environment):
    path = environment.project / "new.txt"
    first, second = await environment.start_session(), await environment.start_session()
    approval = asyncio.Event()
    run_before_approval(second, approval.wait)
    environment.model.enqueue_replies(build_write(path, "second\n"))
    prompt = asyncio.ensure_future(second.prompt("Write"))
    await second.wait_for_permission_request()

    await run_turn(environment, first, "Write", build_write(path, "first\n"))
    approval.set()
    await prompt

    assert path.read_text() == "first\n"
    assert "created with other content" in str(environment.get_last_request().get_parts()[-1])


async def test_a_failed_write_leaves_the_file_unchanged(environment):
    """A limit on the size of files stands for a full disk."""
    text = "first\n" + ("x" * 99 + "\n") * 41_900
    paths = [write_file(environment.project / name, text) for name in ("single", "linked")]
    os.link(paths[1], environment.project / "link")
    limited_broker = ("sh", "-c", f'ulimit -f 8192; exec {BROKER} "$@"', "sh")
    session = await environment.start_session(command=limited_broker)
    session.editor.handlers["session/request_permission"] = select_option("allow_once")

    for path in paths:
        result = await run_turn(
            environment, session, "Grow", build_replace(path, "first\n", "y" * 20_000 + "\n")
        )
        assert "File too large" in result
        assert path.read_text() == text
    assert not list(environment.project.glob(".*.tmp"))


async def test_encodings_modes_and_links_survive(environment):
    project = environment.project
    legacy = write_file(project / "legacy.txt", b"caf\xe9 = 1\r\nna\xefve\nend\r\n")
    marked = write_file(project / "marked.txt", codecs.BOM_UTF8 + b"old\r\n")
    wide = write_file(project / "wide.txt", "old\n".encode("utf-16"))
    script = write_file(project / "script.sh", "old\n")
    script.chmod(0o750)
    os.link(script, project / "hard.sh")
    (project / "soft.sh").symlink_to(script)
    session = await environment.start_session()

    result = await run_turn(
        environment,
        session,
        "Edit",
        build_replace(legacy, "= 1", "= 2"),
        build_write(marked, "new\n"),
        build_replace(wide, "old", "néw"),
        build_write(project / "soft.sh", "new\n"),
        build_replace(legacy, "end", "終"),
    )

    assert "not UTF-8" in result
    assert legacy.read_bytes() == b"caf\xe9 = 2\r\nna\xefve\nend\r\n"
    assert marked.read_bytes() == codecs.BOM_UTF8 + b"new\r\n"
    assert wide.read_bytes() == "néw\n".encode("utf-16")
    assert (project / "hard.sh").read_text() == "new\n"
    assert (project / "soft.sh").is_symlink()
    assert script.stat().st_mode & 0o777 == 0o750

    for editor_encoding, new, expected in [("utf-8", "3", b"3"), ("cp1252", "ü", b"\xfc")]:
        legacy.write_bytes(b"caf\xe9 = 1\n")
        session = await start_buffered_session(environment, {}, editor_encoding)
        await run_turn(environment, session, "Edit", build_replace(legacy, "1", new))
        assert legacy.read_bytes() == b"caf\xe9 = " + expected + b"\n"
    assert "cp1252" in await run_turn(
        environment, session, "Edit", build_replace(legacy, "ü", "終")
    )


async def test_an_editor_gets_its_own_paths_in_a_symlinked_workspace(environment):
    alias = environment.root / "alias"
    alias.symlink_to(environment.project)
    write_file(alias / "a.txt", "saved\n")
    session = await start_buffered_session(environment, {alias / "a.txt": "unsaved\n"}, cwd=alias)

    await run_turn(environment, session, "Edit", build_replace("a.txt", "unsaved", "edited"))

    assert session.editor.get_calls("fs/write_text_file")[0]["path"] == str(alias / "a.txt")
    assert (alias / "a.txt").read_text() == "edited\n"
