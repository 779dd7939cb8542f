"""Edits, reverts and rewinds through the real core, with a fake agent."""

import asyncio
import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.editor import RpcErrorResponse, expect_error
from tests.support.in_process import run_broker

NO_FILE_CAPABILITIES = {"_meta": {"broker": {"turns": True}}}
POSITIONS = st.integers(0, 30)
STEPS = st.lists(
    st.tuples(st.just("user"), POSITIONS)
    | st.tuples(st.just("agent"), POSITIONS, st.booleans(), st.none() | POSITIONS)
    | st.tuples(st.sampled_from(["turn", "hunk", "session", "undo"]), POSITIONS),
    max_size=12,
)


def call_broker(client, session_id, name, **params):
    return client.request(f"_broker/{name}", {"sessionId": session_id, **params})


async def write_files(harness, client, session_id, contents):
    response, turn = await harness.start_turn(client, session_id, f"hold {id(contents)} {contents}")
    for path, content in contents.items():
        await turn.request("fs/write_text_file", path=str(path), content=content)
    turn.finish()
    await response


class EditScenario:
    """One file, in which each line is unique and names its author."""

    def __init__(self, harness, client, session_id):
        self.harness, self.client, self.session_id = harness, client, session_id
        self.path = harness.project / "file.txt"
        self.path.write_text("".join(f"base {index}\n" for index in range(12)))
        self.user_lines, self.revert_ids, self.turn_count = [], [], 0
        self._line_ids = itertools.count()

    def read_lines(self):
        return self.path.read_text().splitlines(keepends=True)

    def insert_user_line(self, position):
        lines = self.read_lines()
        self.user_lines.append(f"user {next(self._line_ids)}\n")
        lines.insert(position, self.user_lines[-1])
        self.path.write_text("".join(lines))

    async def edit_as_agent(self, position, replaces, concurrent_position):
        prompt = f"hold {self.turn_count}"
        response, turn = await self.harness.start_turn(self.client, self.session_id, prompt)
        self.turn_count += 1
        read = await turn.request("fs/read_text_file", path=str(self.path))
        lines = read["content"].splitlines(keepends=True)
        position %= len(lines)
        end = position + (replaces and not lines[position].startswith("user"))
        lines[position:end] = [f"agent {next(self._line_ids)}\n"]
        if concurrent_position is not None:
            self.insert_user_line(concurrent_position)
        await self.expect_change_or_conflict(
            turn.request("fs/write_text_file", path=str(self.path), content="".join(lines))
        )
        turn.finish()
        await response

    async def revert(self, kind, number):
        params = {}
        if kind == "turn" and self.turn_count:
            params = {"turnIndex": number % self.turn_count}
        elif kind == "undo" and self.revert_ids:
            params = {"undo": self.revert_ids[number % len(self.revert_ids)]}
        elif kind == "hunk":
            for file in (await call_broker(self.client, self.session_id, "changes"))["files"]:
                hunk = file["hunks"][number % len(file["hunks"])]
                params = {"path": file["path"], "hunkId": hunk["id"]}
        result = await self.expect_change_or_conflict(
            call_broker(self.client, self.session_id, "revert", **params)
        )
        if result and "revertId" in result:
            self.revert_ids.append(result["revertId"])
        if result and not params:
            assert not [line for line in self.read_lines() if line.startswith("agent")]

    async def expect_change_or_conflict(self, request):
        original_lines = self.read_lines()
        try:
            return await request
        except RpcErrorResponse as error:
            message = error.message
        assert "has been changed" in message
        assert self.read_lines() == original_lines
        return None


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(STEPS)
def test_no_sequence_of_edits_and_reverts_loses_a_line_of_the_user(isolated_home, steps):
    async def run_steps():
        async with run_broker(isolated_home) as harness:
            scenario = EditScenario(
                harness, *await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
            )
            for kind, *arguments in steps:
                if kind == "user":
                    scenario.insert_user_line(*arguments)
                elif kind == "agent":
                    await scenario.edit_as_agent(*arguments)
                else:
                    await scenario.revert(kind, *arguments)
                lines = scenario.read_lines()
                assert [lines.count(line) for line in scenario.user_lines] == [1] * len(
                    scenario.user_lines
                )

    asyncio.run(run_steps())


async def test_a_write_is_merged_again_after_the_editor_reports_typing(harness):
    path = harness.project / "a.txt"
    path.write_text("a\nb\n")
    client, session_id = await harness.start_session()
    _, turn = await harness.start_turn(client, session_id)
    write = turn.request(
        "fs/write_text_file", path=str(path), content="A\nb\n", _meta={"broker": {"base": "a\nb\n"}}
    )

    client.respond(await client.wait_for_message("fs/read_text_file"), {"content": "a\nb\n"})
    error = {"code": -32603, "message": "Changed", "data": {"isStale": True}}
    client.send_message(id=(await client.wait_for_message("fs/write_text_file"))["id"], error=error)
    client.respond(await client.wait_for_message("fs/read_text_file", 1), {"content": "a\nb\nc\n"})
    second_write = await client.wait_for_message("fs/write_text_file", 1)
    client.respond(second_write, None)

    await write
    assert second_write["params"]["content"] == "A\nb\nc\n"


async def test_a_revert_that_fails_in_its_second_file_restores_the_first(harness):
    paths = [harness.project / name for name in ("a.txt", "b.txt")]
    for path in paths:
        path.write_text("old\n")
    client, session_id = await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
    await write_files(harness, client, session_id, dict.fromkeys(paths, "new\n"))
    editor = await harness.attach_client(session_id, capabilities={"fs": {"writeTextFile": True}})

    revert = call_broker(client, session_id, "revert")
    for index, is_accepted in enumerate([True, False, True]):
        request = await editor.wait_for_message("fs/write_text_file", index)
        if is_accepted:
            paths[0].write_text(request["params"]["content"])
            editor.respond(request, {})
        else:
            editor.send_message(id=request["id"], error={"code": -32603, "message": "Read-only"})

    assert f"{paths[1]}: Read-only" in (await expect_error(revert)).message
    assert [path.read_text() for path in paths] == ["new\n", "new\n"]


async def test_an_agent_reaches_no_file_outside_the_workspace(harness, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    (harness.project / "link").symlink_to(secret)
    client, session_id = await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
    _, turn = await harness.start_turn(client, session_id)

    for method in ("fs/read_text_file", "fs/write_text_file", "_broker/prepare_write"):
        request = turn.request(method, path=str(harness.project / "link"), content="")
        assert "outside the workspace" in (await expect_error(request)).message
    assert secret.read_text() == "secret"


async def test_a_revert_does_not_follow_a_new_symlink(harness, tmp_path):
    directory, external_directory = harness.project / "directory", tmp_path / "outside"
    client, session_id = await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
    await write_files(harness, client, session_id, {directory / "a.txt": "text\n"})
    directory.rename(external_directory)
    directory.symlink_to(external_directory)

    assert "symlink" in (await expect_error(call_broker(client, session_id, "revert"))).message
    assert (external_directory / "a.txt").exists()


async def test_the_change_log_is_deleted_with_its_session_and_copied_to_a_fork(harness):
    client, session_id = await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
    await write_files(harness, client, session_id, {harness.project / "a.txt": "text\n"})
    fork_id = (await client.open_session(session_id, "fork"))["sessionId"]
    [change] = await harness.store.changes.list(session_id)

    await client.call(session_id, "delete")
    assert len((await call_broker(client, fork_id, "changes"))["files"]) == 1
    await client.call(fork_id, "delete")

    assert await harness.store.changes.list(fork_id) == []
    assert await harness.store.blobs.get(change.after[0]) is None


async def test_a_prompt_that_follows_a_rewind_waits_for_it(harness):
    client, session_id = await harness.start_session()
    for text in ("first", "second"):
        await client.prompt(session_id, text)

    rewinds = [call_broker(client, session_id, "rewind", turnIndex=1) for _ in range(2)]
    await client.prompt(session_id, "edited")

    assert (await rewinds[0])["turnCount"] == 1
    assert "only 1 turn" in (await expect_error(rewinds[1])).message
    turns = await harness.read_stored_turns(session_id)
    assert [turn["items"][0]["content"][0]["text"] for turn in turns] == ["first", "edited"]


async def test_the_slash_command_undoes_the_last_revert(harness):
    path = harness.project / "a.txt"
    client, session_id = await harness.start_session(capabilities=NO_FILE_CAPABILITIES)
    assert "no revert" in (await expect_error(client.prompt(session_id, "/rewind undo"))).message
    await write_files(harness, client, session_id, {path: "text\n"})
    await call_broker(client, session_id, "rewind", turnCount=1)
    assert not path.exists()
    latest, backup = (await client.request("session/list"))["sessions"]
    assert (latest["sessionId"], backup["title"].endswith("(before rewind)")) == (session_id, True)

    await client.prompt(session_id, "/rewind undo")

    assert path.read_text() == "text\n"
