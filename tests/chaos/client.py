"""One client of a chaos run, and the actions that it performs."""

import asyncio
import json
import os
import re
import signal
from contextlib import suppress

import psutil

from tests.chaos.expectations import SessionState, record_shown_words, take_transcripts
from tests.chaos.prompts import AGENT_LINE, PROMPT_PATTERN
from tests.support.editor import RpcErrorResponse, build_text_block, never_respond, select_option
from tests.support.programs import BROKER

ACTION_TIMEOUT_SECONDS = 120
PERMISSION_KINDS = ("allow_once", "allow_always", "reject_once")
V2_INITIALIZE = {"protocolVersion": 2, "info": {"name": "chaos", "version": "1"}}
COMMIT_SCRIPT = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
# The errors that another client's action can cause. Any other error is a bug.
EXPECTED_ERROR_PATTERN = re.compile(
    "was killed|closed its output|times in a row|without this client|not open|has been closed"
    "|No turn is running|A turn is running|cancelled before it started|has only 0 turn"
    "|has not changed|because of later edits"
)


class ChaosClient:
    def __init__(self, run, random, env, agent_flags=(), protocol_version=1):
        self.run, self.random, self.env = run, random, env
        self.agent_flags, self.protocol_version = agent_flags, protocol_version
        self.editor = None
        # A connection opens a session only once, so its words must have no gap or repetition.
        self.opened_ids = set()
        # By turn name: a callback to run before responding to its permission request.
        self.permission_hooks = {}

    async def perform_action(self, name, permission_kind=None):
        """With `permission_kind`, the action gets a new session."""
        self.run.counts[name] += 1
        try:
            async with asyncio.timeout(ACTION_TIMEOUT_SECONDS):
                await getattr(self, name)(await self._open_session(permission_kind))
        except RpcErrorResponse as error:
            assert EXPECTED_ERROR_PATTERN.search(error.message), f"{name}: {error}"  # noqa: PT017
            self.run.counts["expected_errors"] += 1
        except ConnectionError:
            is_expected = self.run.may_kill_daemon or name in ("kill_client", "suspend_reader")
            assert is_expected, self.run.environment.read_logs()[-5000:]
            await self.disconnect()

    async def disconnect(self):
        if editor := self.editor:
            self.editor = None
            await self._quit_editor(editor)

    # Actions

    async def send_prompt(self, session):
        await self._run_turn(session, self._create_turn(session))

    async def cancel_turn(self, session):
        """The cancellation is sent just before the response to the permission request."""
        turn = self._create_turn(session, "edit")

        async def cancel():
            session.cancel()

        self.permission_hooks[turn.name] = cancel
        await self._run_turn(session, turn)

    async def close_session(self, session):
        async def close():
            await session.request("close")

        operations = [
            lambda: self._run_turn(session, self._create_turn(session)),
            close,
        ]
        self.random.shuffle(operations)
        await _gather_all(*(operation() for operation in operations))

    async def steer_turn(self, session):
        turn = self._create_turn(session, "run")

        async def steer():
            text = f"[steering for {turn.name}]"
            await _call_method(session, "_session/steering", prompt=[build_text_block(text)])
            turn.session.steering_texts.append(text)
            self.run.counts["accepted_steering"] += 1

        self.permission_hooks[turn.name] = steer
        await self._run_turn(session, turn)

    async def revert_edit(self, session):
        turn = self._create_turn(session, "edit")
        await self._run_turn(session, turn)
        async with turn.session.revert_lock:
            if turn.is_finished:
                turn.append_user_line()
                response = await _call_method(session, "_broker/revert", path=str(turn.file))
                assert AGENT_LINE not in turn.file.read_text()
                self.run.counts["reverted_files"] += len(response["paths"])

    async def rewind_turn(self, session):
        state = self.run.sessions[session.id]
        await self._run_turn(session, self._create_turn(session, "edit"))
        scope = "files" if self.agent_flags else "both"
        async with state.revert_lock:
            try:
                response = await _call_method(session, "_broker/rewind", turnCount=1, scope=scope)
            except ConnectionError:
                state.has_unconfirmed_rewind = True
                raise
        if response["turnCount"]:
            self.run.turns[PROMPT_PATTERN.search(str(response["prompt"]))[1]].is_rewound = True
            self.run.counts["rewound_turns"] += 1

    async def apply_worktree(self, session):
        """Runs `exec --worktree` in a new repository, whose file the user then edits too."""
        state = SessionState("", "", (), "allow_once")
        turn = self.run.create_turn(state, 20, "edit", has_own_directory=True)
        directory = turn.file.parent
        assert (await self._run_command(directory, "sh", "-c", COMMIT_SCRIPT))[0] == 0
        flags = ("--worktree", "--auto", "high", "-o", "json")
        exit_code, output = await self._run_command(directory, BROKER, "exec", turn.prompt, *flags)
        turn.append_user_line()
        if exit_code:
            assert self.run.may_kill_daemon, output
            return
        state.id, turn.is_finished = json.loads(output)["sessionId"], True
        [state.cwd] = map(str, directory.glob(".gemini/worktrees/*/"))
        self.run.worktree_sessions.append(state)
        exit_code, output = await self._run_command(
            directory, BROKER, "worktree", "apply", state.id
        )
        assert AGENT_LINE in turn.file.read_text() or (exit_code and self.run.may_kill_daemon), (
            output
        )
        self.run.counts["applied_worktrees"] += not exit_code

    async def suspend_reader(self, session):
        """A stopped reader delays no other client, and is dropped or receives everything."""
        backlog_mb = self.random.choice(["0.05", "128"])
        reader = await self._connect(f"--max-backlog-mb={backlog_mb}")
        reader.handlers["session/request_permission"] = never_respond
        try:
            await load_session(reader, session.id)
            with suppress(ProcessLookupError):
                reader.process.send_signal(signal.SIGSTOP)
            await self._run_turn(session, self._create_turn(session, "say", 3000))
        finally:
            with suppress(ProcessLookupError):
                reader.process.send_signal(signal.SIGCONT)
            await self._quit_editor(reader)

    async def kill_client(self, session):
        try:
            await self._kill_during_turn(session, self.editor.process.pid)
        finally:  # The prompt may have failed just before the kill.
            await self.disconnect()

    async def kill_agent(self, session):
        identity = session.open_response["_meta"]["broker"]["identity"]
        await self._kill_during_turn(session, identity and identity["pid"])

    async def kill_daemon(self, session):
        await self._kill_during_turn(session, (await self.editor.request("_broker/status"))["pid"])

    # Connections and sessions

    async def _connect(self, *flags):
        is_v1 = self.protocol_version == 1
        editor = await self.run.environment.start_editor(
            *self.agent_flags, *flags, env=self.env, checks_schema=False, initialize=is_v1
        )
        if not is_v1:
            await editor.request("initialize", V2_INITIALIZE)
        editor.handlers["session/request_permission"] = self._respond_to_permission
        return editor

    async def _quit_editor(self, editor):
        await editor.quit()
        record_shown_words(take_transcripts(editor), self.run.turns)

    async def _open_session(self, permission_kind):
        if self.editor is None:
            self.editor, self.opened_ids = await self._connect(), set()
        sessions = self.run.sessions
        candidates = [
            state.id
            for state in list(sessions.values())[-20:]
            if state.id not in self.opened_ids and state.agent_flags == self.agent_flags
        ]
        prefers_new = self.random.random() < 0.4 and len(sessions) < self.run.max_sessions
        if candidates and not (permission_kind or prefers_new):
            session_id = self.random.choice(candidates)
            self.opened_ids.add(session_id)
            return await load_session(self.editor, session_id)
        session = await self.editor.new_session()
        kind = permission_kind or self.random.choice(PERMISSION_KINDS)
        sessions[session.id] = SessionState(session.id, self.editor.cwd, self.agent_flags, kind)
        self.opened_ids.add(session.id)
        return session

    async def _respond_to_permission(self, params):
        turn = self.run.turns[re.search(r"\b(t\d+)\.(txt|out)", str(params))[1]]
        try:
            assert params["sessionId"] == turn.session.id, (
                f"{turn} requested permission in another session"
            )
            if turn.action == "edit" and not turn.user_lines:
                turn.append_user_line()  # The agent has read the file, and has not yet written it.
            if hook := self.permission_hooks.pop(turn.name, None):
                await hook()
        except ConnectionError:
            pass
        except Exception as error:
            if not EXPECTED_ERROR_PATTERN.search(str(error)):
                self.run.handler_errors.append(error)
        return await select_option(turn.session.permission_kind)(params)

    # Turns

    def _create_turn(self, session, action=None, word_count=None):
        action = action or self.random.choice(["say", "edit", "run"])
        word_count = word_count or self.random.randint(1, 60)
        return self.run.create_turn(self.run.sessions[session.id], word_count, action)

    async def _run_turn(self, session, turn):
        editor = session.editor
        start_index = len(editor.received)
        result = await session.prompt(turn.prompt)
        if self.protocol_version == 2:
            result = await _wait_for_v2_stop(session, start_index, result["messageId"])
        if result["stopReason"] == "end_turn":
            turn.is_finished = True
            self.run.counts[f"finished_v{self.protocol_version}_turns"] += 1
            self.run.counts["finished_second_agent_turns"] += bool(self.agent_flags)
            assert f"{turn.name}/{turn.word_count - 1} " in session.get_agent_text(), turn

    async def _kill_during_turn(self, session, pid):
        async def kill_process():
            await asyncio.sleep(0)
            with suppress(psutil.Error, ConnectionError):
                await session.editor.request("_broker/status")  # The prompt has now been read.
                home = str(self.run.environment.home)
                if pid and psutil.Process(pid).environ().get("HOME") == home:
                    os.kill(pid, signal.SIGKILL)

        turn = self._create_turn(session, "say", 300)
        await _gather_all(self._run_turn(session, turn), kill_process())

    async def _run_command(self, directory, *command):
        """Returns the exit code, and stdout or else stderr."""
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=directory,
            env=self.run.environment.env | self.env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await process.communicate()
        return process.returncode, (stdout or stderr).decode()


def load_session(editor, session_id):
    if editor.protocol_version == 2:
        return editor.open_session(session_id, "resume", replayFrom={"type": "start"})
    return editor.open_session(session_id)


def _call_method(session, method, **params):
    return session.editor.request(method, {"sessionId": session.id, **params})


async def _gather_all(*coroutines):
    """Raises the first exception only after every coroutine has ended."""
    for result in await asyncio.gather(*coroutines, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _wait_for_v2_stop(session, index, message_id):
    """Returns the first state update with a stop reason after the prompt `message_id`."""
    editor, has_started = session.editor, False
    while True:
        is_closed = editor.process.stdout.at_eof()
        for message in editor.received[index:]:
            index += 1
            params = message.get("params", {})
            update = params.get("update", {}) if params.get("sessionId") == session.id else {}
            has_started |= update.get("messageId") == message_id
            if has_started and "stopReason" in update:
                if "error" in update:
                    raise RpcErrorResponse(update["error"])
                return update
        if is_closed:
            raise ConnectionError
        await asyncio.sleep(0.01)  # The editor has no event for the end of its input.
