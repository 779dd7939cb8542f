"""Runs random actions of many clients against one daemon, and checks the invariants afterwards.

The seed determines each client's choices. Their interleaving depends on the machine.
"""

import asyncio
import logging
import math
import random
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.chaos import expectations
from tests.chaos.client import ChaosClient
from tests.chaos.expectations import TurnState
from tests.chaos.model import build_reply
from tests.chaos.prompts import ORIGINAL_TEXT
from tests.support.environment import get_resident_megabytes, wait_until, write_file

FAKE_AGENT_COMMAND = f"{sys.executable} -S {Path(__file__).with_name('agent.py')}"
SECOND_AGENT_FLAGS = ("--agent", "second-agent")
ACTION_WEIGHTS = {
    "send_prompt": 6,
    "cancel_turn": 1,
    "close_session": 1,
    "steer_turn": 2,
    "revert_edit": 2,
    "rewind_turn": 2,
    "apply_worktree": 0.3,
    "suspend_reader": 1,
    "kill_client": 1,
    "kill_agent": 1,
}
# Each of these starts a Gemini process or streams for seconds.
SLOW_GEMINI_ACTIONS = ("apply_worktree", "suspend_reader")
# One writer and four readers each open the database and its WAL. They share two more files.
MAX_STORE_DESCRIPTORS = (1 + 4) * 2 + 2
# SQLite's page caches and the allocator's free lists stay resident, at about 2.3 times the start.
MAX_MEMORY_GROWTH = 3


class ChaosRun:
    def __init__(self, environment, seed, *, max_sessions, uses_real_gemini=False):
        self.environment, self.seed, self.max_sessions = environment, seed, max_sessions
        self.uses_real_gemini = uses_real_gemini
        self.sessions, self.worktree_sessions, self.turns = {}, [], {}
        self.counts = Counter()
        self.handler_errors = []
        self.may_kill_daemon = False
        self._initial_descriptors = None
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # It logs each broken pipe.
        environment.install_program("second-agent", f"exec {FAKE_AGENT_COMMAND}")
        settings = "start_timeout_seconds = 100\n"
        if uses_real_gemini:
            environment.model.fallback = build_reply
        else:
            environment.install_program("gemini", f"exec {FAKE_AGENT_COMMAND}")
            settings += "child_idle_seconds = 1\n"
        write_file(environment.config_file, settings)

    def create_turn(self, session, word_count, action, *, has_own_directory=False):
        name = f"t{len(self.turns)}"
        file = self.environment.project / (name if has_own_directory else "") / f"{name}.txt"
        if action == "edit":
            write_file(file, ORIGINAL_TEXT)
        self.turns[name] = TurnState(name, word_count, action, session, file)
        return self.turns[name]

    async def run_sequentially(self, actions, permission_kind="allow_once", **client_options):
        """Runs each action in a new session and without interference, so each one succeeds."""
        self.may_kill_daemon = "kill_daemon" in actions
        client = ChaosClient(self, random.Random(self.seed), {}, **client_options)
        for action in actions:
            await client.perform_action(action, permission_kind)
        await client.disconnect()

    async def run_round(self, round_index, client_count, step_count, *, kills_daemon):
        self.may_kill_daemon = kills_daemon
        async with asyncio.TaskGroup() as tasks:
            for index in range(client_count):
                generator = random.Random(f"{self.seed}/{round_index}/{index}")
                actions = self._choose_actions(generator, step_count)
                if kills_daemon and index % 10 == 0:
                    actions[generator.randrange(step_count)] = "kill_daemon"
                # Each environment has its own agent process and crash backoff.
                env = {} if self.uses_real_gemini else {"GROUP": f"{round_index}/{index // 4}"}
                agent_flags = SECOND_AGENT_FLAGS if index // 4 % 3 == 1 else ()
                protocol_version = 2 if index % 3 == 1 else 1
                client = ChaosClient(self, generator, env, agent_flags, protocol_version)
                tasks.create_task(_perform_actions(client, actions))

    async def check_sessions(self):
        """Loads every session, and compares it and the files with what the clients have seen."""
        assert self.handler_errors == []
        all_states = [*self.sessions.values(), *self.worktree_sessions]
        for agent_flags in ((), SECOND_AGENT_FLAGS):
            editor = await self.environment.start_editor(*agent_flags, checks_schema=False)
            states = [state for state in all_states if state.agent_flags == agent_flags]
            directories = {state.id: state.cwd for state in states}
            if not agent_flags:  # The second agent rewinds only files, and so has no backups.
                for entry in await _list_sessions(editor):
                    if (entry.get("title") or "").endswith("(before rewind)"):
                        directories[entry["sessionId"]] = entry["cwd"]
            transcripts = {
                session_id: await _read_transcript(editor, session_id, cwd)
                for session_id, cwd in directories.items()
            }
            await editor.quit()
            self._check_transcripts(states, transcripts)
        for turn in self.turns.values():
            expectations.check_files(turn)

    async def check_model_contexts(self):
        editor = await self.environment.start_editor(checks_schema=False)
        for state in self.sessions.values():
            if not state.agent_flags:
                session = await editor.open_session(state.id)
                await session.prompt(self.create_turn(state, 1, "say").prompt)
                context = self.environment.get_last_request().get_text("user")
                expectations.check_model_context(state, self.turns.values(), context)
        await editor.quit()

    async def wait_until_chat_files_close(self):
        def list_open_chat_files():
            paths = []
            for process in self.environment.list_processes():
                with suppress(OSError):
                    paths += [path for path in _list_descriptors(process)[1] if "/chats/" in path]
            return paths

        await _wait_for_value(list_open_chat_files, lambda paths: not paths)

    async def measure_idle_daemon(self, max_megabytes=math.inf):
        """Waits until the daemon has released everything. Returns its memory and descriptors."""
        editor = await self.environment.start_editor(checks_schema=False)
        await editor.request("session/list")  # Opens the store.
        daemon = psutil.Process((await editor.request("_broker/status"))["pid"])
        expected_pids = {daemon.pid, editor.process.pid}
        await wait_until(
            lambda: {process.pid for process in self.environment.list_processes()} == expected_pids
        )
        status = await editor.request("_broker/status")
        assert (status["sessions"], status["clients"]) == (0, 0)
        if self._initial_descriptors is None:
            self._initial_descriptors = _list_descriptors(daemon)[1]
        await _wait_for_value(
            lambda: _list_descriptors(daemon)[1],
            lambda targets: len(targets) <= len(self._initial_descriptors),
        )
        store_targets, other_targets = _list_descriptors(daemon)
        assert len(store_targets) <= MAX_STORE_DESCRIPTORS, store_targets
        await editor.quit()
        await _wait_for_value(
            lambda: get_resident_megabytes(daemon), lambda megabytes: megabytes < max_megabytes
        )
        return {
            "megabytes": get_resident_megabytes(daemon),
            "store_descriptors": len(store_targets),
            "other_descriptors": len(other_targets),
        }

    def _choose_actions(self, generator, step_count):
        weights = {
            name: weight
            for name, weight in ACTION_WEIGHTS.items()
            if not (self.uses_real_gemini and name in SLOW_GEMINI_ACTIONS)
        }
        return generator.choices(list(weights), list(weights.values()), k=step_count)

    def _check_transcripts(self, states, transcripts):
        backups = [transcripts[key] for key in transcripts.keys() - {state.id for state in states}]
        for state in states:
            transcript = transcripts[state.id]
            expectations.record_shown_words({state.id: transcript}, self.turns)
            expectations.check_stored_steering(state, transcript, backups)
            for turn in self.turns.values():
                if turn.session is state:
                    expectations.check_stored_turn(turn, transcript, backups)


async def _perform_actions(client, actions):
    for action in actions:
        await client.perform_action(action)
    await client.disconnect()


async def _list_sessions(editor):
    page = await editor.request("session/list")
    entries = page["sessions"]
    while page.get("nextCursor"):
        page = await editor.request("session/list", {"cursor": page["nextCursor"]})
        entries += page["sessions"]
    return entries


async def _read_transcript(editor, session_id, cwd):
    session = await editor.open_session(session_id, cwd=cwd)
    await session.request("close")
    return expectations.take_transcripts(editor).get(session.id, expectations.Transcript())


async def _wait_for_value(get_value, is_expected):
    with suppress(TimeoutError):
        await wait_until(lambda: is_expected(get_value()))
        return
    raise AssertionError(f"Unexpected value after the timeout: {get_value()}")


def _list_descriptors(process):
    """Returns the targets of the store's descriptors, which open on demand, and of all others."""
    store_targets, other_targets = [], []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            target = str(link.readlink())
            (store_targets if "sessions.db" in target else other_targets).append(target)
    return store_targets, other_targets
