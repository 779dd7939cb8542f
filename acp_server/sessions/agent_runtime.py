"""The parts of a session that depend on its agent. They are replaced when the agent is."""

from acp_server.agents.interface import Agent, SessionSetup
from acp_server.sessions.agent_events import AgentEvents
from acp_server.sessions.agent_requests import AgentRequests
from acp_server.sessions.binding import BindingListener, ProcessBinding
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.consent import ConsentFlow
from acp_server.sessions.external_sync import ExternalSync
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.services import Services
from acp_server.sessions.session_files import SessionFiles
from acp_server.sessions.session_identity import SessionIdentity
from acp_server.sessions.subscribers import SubscriberSet
from acp_server.sessions.terminals import SessionTerminals
from acp_server.sessions.turn_executor import TurnExecutor
from acp_server.sessions.turn_queue import TurnQueue
from acp_server.sessions.undo import SessionUndo
from acp_server.workspaces.file_service import FileService


class AgentRuntime:
    def __init__(
        self,
        services: Services,
        file_service: FileService,
        listener: BindingListener,
        recorder: SessionRecorder,
        gate: CommitGate,
        subscribers: SubscriberSet,
        turns: TurnQueue,
        permissions: PermissionRequests,
        agent: Agent,
        setup: SessionSetup,
        *,
        is_new: bool,
    ) -> None:
        record = recorder.record
        self.agent = agent
        self.driver = driver = agent.create_driver(record)
        self.identity = identity = SessionIdentity(record.id, driver, services.tasks)
        self.binding = binding = ProcessBinding(
            services, driver, identity, setup, listener, recorder.read_history, is_new=is_new
        )
        self.consent = consent = ConsentFlow(driver, binding, recorder, gate, permissions)
        self.files = files = SessionFiles(
            services,
            file_service,
            binding,
            recorder,
            subscribers,
            tracks_turns=not agent.has_bridge,
        )
        self.undo = SessionUndo(
            services.store, agent, driver, binding, recorder, gate, subscribers, files
        )
        self.external_sync = ExternalSync(
            agent.external_sessions, driver, identity, binding, recorder, self.undo
        )
        self.terminals = terminals = SessionTerminals(services.tasks, binding)
        self.events = events = AgentEvents(
            agent, driver, services.clock, recorder, gate, subscribers, turns, files, terminals
        )
        self.requests = AgentRequests(
            record.id, agent, files, terminals, events, turns, subscribers, gate, permissions
        )
        self.executor = TurnExecutor(
            services, driver, binding, recorder, gate, subscribers, permissions, consent, files
        )
