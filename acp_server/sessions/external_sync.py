"""Brings a stored session up to date with what happened to it without the broker."""

from contextlib import suppress

from anyio.to_thread import run_sync

from acp_server.agents.interface import ExternalSessions, SessionDriver
from acp_server.errors import BrokerError
from acp_server.sessions.binding import BindingState, ProcessBinding
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.session_identity import SessionIdentity
from acp_server.sessions.undo import SessionUndo


class ExternalSync:
    def __init__(
        self,
        external_sessions: ExternalSessions | None,
        driver: SessionDriver,
        identity: SessionIdentity,
        binding: ProcessBinding,
        recorder: SessionRecorder,
        undo: SessionUndo,
    ) -> None:
        self._external_sessions = external_sessions
        self._driver = driver
        self._identity = identity
        self._binding = binding
        self._recorder = recorder
        self._undo = undo

    async def synchronize(self) -> None:
        """Raises if a terminal has the session open. Otherwise imports its edits."""
        await self._identity.require_no_terminal()
        await self.import_edits(self._recorder.record.id)

    async def import_edits(self, source_id: str) -> None:
        """Stores the turns and the rewinds that the agent's files have for session `source_id`."""
        binding = self._binding
        if self._external_sessions is None or binding.state.is_in(BindingState.OPENING):
            return
        if agent := binding.get_bound_agent():
            with suppress(BrokerError):  # If the process has just died, the files are read.
                if not await self._driver.has_external_changes(agent):
                    return
        history = await self._recorder.read_history()
        rewound_id, turns = await run_sync(
            self._external_sessions.read_edits, binding.setup.context, source_id, history
        )
        if rewound_id:
            session_id = self._recorder.record.id
            index = await self._undo.cutter.find_turn_with_message(session_id, rewound_id)
            if index is not None:
                await self._undo.cut_conversation(index)
        self._recorder.import_turns(turns)
        if turns:
            await binding.release()
