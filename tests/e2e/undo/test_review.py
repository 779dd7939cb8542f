"""`_broker/changes`, `_broker/revert`, `/diff` and `sessions diff`."""

import asyncio

import pytest

from tests.e2e.undo.helpers import (
    TEN_LINES,
    TURNS,
    build_command,
    build_replace,
    build_write,
    call_broker,
    list_turn_ids,
    run_turn,
    start_buffered_session,
)
from tests.support.editor import expect_error
from tests.support.environment import write_file


@pytest.fixture
def repository(environment):
    environment.env["GEMINI_BROKER_COMMAND_TRACKING_SECONDS"] = "60"
    for name in ("kept.txt", "changed.txt", "deleted.txt"):
        write_file(environment.project / name, TEN_LINES)
    script = "git init -q . && git add . && git -c user.name=A -c user.email=a@b commit -qm A"
    assert environment.run("sh", "-c", script).returncode == 0
    return environment.project


def summarize_files(changes):
    return {file["path"].rpartition("/")[2]: file["status"] for file in changes["files"]}


async def test_a_revert_undoes_only_the_agents_changes(environment):
    project, buffers = environment.project, {}
    path, empty = write_file(project / "a.txt", TEN_LINES), write_file(project / "empty", "")
    session = await start_buffered_session(environment, buffers)
    observer = await (await environment.start_editor()).open_session(session.id)
    await run_turn(
        environment,
        session,
        "First",
        build_replace(path, "line 1\n", "agent 1\n"),
        build_write(empty, "filled\n"),
        build_write(project / "new/deep/b.txt", "created\n"),
    )
    path.write_text(path.read_text().replace("line 5", "between"))
    await run_turn(environment, session, "Second", build_replace(path, "line 10", "agent 10"))
    buffers[path] = path.read_text() + "unsaved\n"

    changes = await call_broker(session, "changes")
    assert summarize_files(changes) == {
        "a.txt": "modified",
        "empty": "modified",
        "b.txt": "created",
    }
    second_turn = await call_broker(session, "changes", turnId=list_turn_ids(session)[1])
    assert summarize_files(second_turn) == {"a.txt": "modified"}
    first_hunk, _ = changes["files"][0]["hunks"]
    assert first_hunk["lines"][:2] == ["-line 1\n", "+agent 1\n"]

    for expected_paths in ([str(path)], []):  # The second click changes nothing.
        result = await call_broker(session, "revert", path=str(path), hunkId=first_hunk["id"])
        assert result["paths"] == expected_paths
    [file] = (await call_broker(session, "changes", path=str(path)))["files"]
    assert [hunk["isReverted"] for hunk in file["hunks"]] == [True, False]
    assert file["oldText"] == TEN_LINES.replace("line 5", "between")
    before_revert = path.read_text()

    revert = await call_broker(observer, "revert")
    assert path.read_text() == TEN_LINES.replace("line 5", "between") + "unsaved\n"
    assert empty.read_text() == ""
    assert not (project / "new").exists()
    assert all(file["isReverted"] for file in (await call_broker(session, "changes"))["files"])
    assert len(session.editor.get_calls("_broker/changes_updated")) == 2
    assert f"reverted your changes to {path}" in await run_turn(environment, session, "Third")
    assert "reverted" not in await run_turn(environment, session, "Fourth")

    await call_broker(session, "revert", undo=revert["revertId"])
    assert path.read_text() == before_revert
    assert (project / "new/deep/b.txt").read_text() == "created\n"

    empty.write_text("overwritten\n")
    error = await expect_error(call_broker(session, "revert"))
    assert error.data["paths"] == [str(empty)]
    assert path.read_text() == before_revert

    release = environment.queue_paused_reply("Working")
    prompt = asyncio.ensure_future(session.prompt("Fifth"))
    await session.wait_for_agent_text("Working")
    assert "turn is running" in (await expect_error(call_broker(observer, "revert"))).message
    release()
    await prompt


async def test_shell_changes_are_reviewed_and_reverted(environment, repository):
    write_file(repository / "kept.txt", "uncommitted\n")
    write_file(repository / "untracked.bin", b"\0old")
    git_files = {path: path.read_bytes() for path in repository.glob(".git/**/*") if path.is_file()}
    session = await environment.start_session(capabilities=TURNS)
    command = (
        "sed -i s/line.3/three/ changed.txt; rm deleted.txt; mkdir out; echo x > out/made.txt;"
        " printf 'new' >> untracked.bin"
    )
    await run_turn(environment, session, "Run", build_command(command))

    assert summarize_files(await call_broker(session, "changes")) == {
        "changed.txt": "modified",
        "deleted.txt": "deleted",
        "made.txt": "created",
        "untracked.bin": "modified",
    }
    await session.prompt("/diff")
    assert "-line 3\n+three\n" in session.get_agent_text()
    assert "diff" in str(session.get_updates("available_commands_update")[-1])
    patch = environment.run_cli("sessions", "diff", session.id[:8], "--turn", "1").stdout
    check = environment.run("git", "apply", "-R", "--check", "--exclude=*.bin", stdin=patch)
    assert check.returncode == 0, check.stderr
    assert (
        "only 1 turn" in environment.run_cli("sessions", "diff", session.id, "--turn", "2").stderr
    )

    await call_broker(session, "revert")
    assert (repository / "changed.txt").read_text() == TEN_LINES
    assert (repository / "deleted.txt").read_text() == TEN_LINES
    assert (repository / "kept.txt").read_text() == "uncommitted\n"
    assert (repository / "untracked.bin").read_bytes() == b"\0old"
    assert not (repository / "out").exists()
    assert git_files == {
        path: path.read_bytes() for path in repository.glob(".git/**/*") if path.is_file()
    }

    environment.model.enqueue_replies(build_command("echo x > partial.txt; sleep 600"))
    prompt = asyncio.ensure_future(session.prompt("Run and be cancelled"))
    partial_file = await environment.wait_for_file("partial.txt")
    session.cancel()
    await prompt
    assert (await call_broker(session, "revert"))["paths"] == [str(partial_file)]


async def test_a_turn_says_when_its_shell_changes_are_not_tracked(environment, repository):
    environment.env["GEMINI_BROKER_COMMAND_TRACKING_SECONDS"] = "0.000001"
    session = await environment.start_session()

    await run_turn(environment, session, "Run", build_command("rm deleted.txt"))

    assert "not tracked" in session.get_notice_text()
    changes = await call_broker(session, "changes")
    assert changes["files"] == []
    assert "command_tracking_seconds" in changes["warnings"][0]
