"""A Gemini session, which the bridge serves."""

import base64
from pathlib import Path
from typing import Any

import anyio.to_thread

from acp_server.agents.gemini import interrupted_turns, stop_reasons, thought_level
from acp_server.agents.gemini.api_errors import translate_errors
from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.agents.gemini.chat_files.chat_log import build_chat_file
from acp_server.agents.gemini.headless.launch import build_headless_launch
from acp_server.agents.gemini.launcher import Launcher, open_session
from acp_server.agents.gemini.restrictions import build_restrictions
from acp_server.agents.gemini.retries import RetryDeduplicator, build_retry_notice
from acp_server.agents.gemini.sandbox import disable_sandbox
from acp_server.agents.gemini.system_prompt import parse_system_prompt
from acp_server.agents.gemini.trust import SessionTrust
from acp_server.agents.generic.driver import GenericDriver
from acp_server.agents.interface import (
    ConsentRequest,
    DriverEvent,
    HistoryEntry,
    HistoryReader,
    Notification,
    OpenedSession,
    Prompt,
    Retention,
    SessionSetup,
)
from acp_server.client_context import ClientContext, Workspace
from acp_server.identity.homes import get_gemini_home
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol import config_options
from acp_server.protocol.config_options import MODE, MODEL, ConfigOptions
from acp_server.protocol.content import (
    AGENT_CHUNK,
    TOOL_CALL_KINDS,
    Json,
    build_notice,
    get_chunk_text,
    omit_none,
)
from acp_server.redaction import Redactor
from acp_server.storage.records import SessionRecord

# The spellings of Gemini's `--approval-mode` flag and settings.
_MODE_BY_SPELLING = {"auto_edit": "autoEdit", "auto-edit": "autoEdit"}


class GeminiDriver(GenericDriver):
    def __init__(self, record: SessionRecord, launcher: Launcher) -> None:
        super().__init__(record, self._build_launch_spec)
        # With equal ids, `gemini --resume ID` works on the broker's sessions.
        self.agent_session_id = record.id
        self._launcher = launcher
        self._state = record.driver_state
        self._session_usage = record.usage
        # The API's models behind each model id and alias.
        self._api_models: dict[str, list[str]] = {}
        self._trust = SessionTrust(record.cwd, self._state.setdefault("trust_by_directory", {}))
        self._is_headless = False
        self._redactor = Redactor({})
        self._deduplicator = RetryDeduplicator()
        self._partial_record = bytearray()
        # See bridge/memory_state.mjs.
        self._memory_state: Json | None = None
        self._mcp_notices: list[Json] = []
        self._shown_notices: list[Json] = []

    def get_sidecar_directory(self, setup: SessionSetup) -> str:
        home = Path(get_gemini_home(setup.context.env))
        return str(chat_paths.get_project_directory(home, setup.workspace.cwd) / self._session_id)

    async def open_session(
        self, agent: AgentConnection, setup: SessionSetup, read_history: HistoryReader | None
    ) -> OpenedSession:
        chat_file = ""
        if read_history:
            chat_file = await anyio.to_thread.run_sync(
                build_chat_file, await read_history(), self._session_id, setup.workspace.cwd
            )
        self._context = setup.context
        self._is_headless = _uses_headless(setup.context)
        self._redactor = Redactor(agent.launch.env)
        self._partial_record.clear()
        params = self._build_open_params(setup)
        if (system_prompt := params.pop("systemPrompt", None)) is not None:
            self._state["system_prompt"] = parse_system_prompt(system_prompt)
        response = await open_session(
            agent,
            params,
            setup.context,
            chat_file,
            self._state.get("system_prompt"),
            self._memory_state,
        )
        self._memory_state = None
        facts = response.get("_meta", {}).pop("gemini", {})
        self._api_models = facts.get("apiModels", {})
        self._trust.update_directories(facts.get("untrustedDirectories", []))
        self._mcp_notices = [
            build_notice(
                "warning",
                f"MCP server {server['name']} did not start.",
                self._redactor.redact_text(server["error"]),
            )
            for server in facts.get("failedMcpServers", [])
        ]
        limits = facts.get("retention")
        retention = (
            Retention(limits.get("maxAgeSeconds"), limits.get("maxCount")) if limits else None
        )
        options = self._update_thought_level(self._read_options(response))
        return OpenedSession(response, options, retention)

    async def set_option(
        self,
        agent: AgentConnection,
        options: ConfigOptions,
        option_id: str,
        value: Any,
        params: Json,
    ) -> ConfigOptions:
        previous_level = thought_level.get_level(options)
        if option_id == thought_level.OPTION_ID:
            options = config_options.replace_fields(options, option_id, currentValue=value)
        else:
            options = await super().set_option(agent, options, option_id, value, params)
        options = self._update_thought_level(options)
        if (level := thought_level.get_level(options)) != previous_level:
            params = {"sessionId": self._session_id, "rules": thought_level.build_rules(level)}
            await agent.send_request("_gemini/set_thinking", params)
        return options

    async def run_prompt(self, agent: AgentConnection, prompt: Prompt) -> Json:
        context = prompt.context
        summary = self._state.get("pending_summary", "")
        summary += interrupted_turns.summarize_turns(prompt.interrupted_turns)
        options = omit_none(
            preamble=interrupted_turns.wrap_summary(summary) if summary else None,
            sessionUsage=self._session_usage,
            restrictions=context.unattended and build_restrictions(context.unattended),
        )
        params = {
            **prompt.params,
            "_meta": {**(prompt.params.get("_meta") or {}), "gemini": options},
        }
        self._deduplicator = RetryDeduplicator()
        with translate_errors(agent.launch.env):
            response = await super().run_prompt(agent, prompt._replace(params=params))
        result = stop_reasons.resolve_stop_reason(response)
        if result.get("stopReason") != "cancelled":
            # A command such as `/about` completes a turn without passing the summary on.
            has_answered = stop_reasons.has_model_replied(response)
            is_obsolete = has_answered or stop_reasons.is_context_cleared(response)
            self._state["pending_summary"] = "" if is_obsolete else summary
        return result

    def translate_notification(self, method: str, params: Json) -> list[DriverEvent]:
        if method == "session/update":
            update = params["update"]
            if (
                update["sessionUpdate"] == AGENT_CHUNK
                and (text := get_chunk_text(update)) is not None
            ):
                chunks = self._deduplicator.filter_chunk(update, text)
                return [Notification(method, {**params, "update": chunk}) for chunk in chunks]
            if update["sessionUpdate"] in TOOL_CALL_KINDS:
                self._deduplicator = RetryDeduplicator()
        elif method == "_gemini/history":
            return self._collect_history(base64.b64decode(params["base64"]))
        elif method == "_gemini/stream_restarted":
            self._deduplicator.restart_attempt()
        elif method == "_gemini/retry" and not self._deduplicator.has_shown_text:
            # After some text, a notice would interrupt a sentence.
            notice = self._redactor.redact_json(build_retry_notice(params))
            return [Notification("session/update", {"update": notice})]
        return [] if method.startswith("_gemini/") else [Notification(method, params)]

    def check_client(self, context: ClientContext) -> None:
        if context.unattended:
            self._trust.require_trusted_workspace()

    def restrict_options(self, options: ConfigOptions) -> ConfigOptions:
        return config_options.remove_modes(options, self._trust.get_withheld_modes())

    def normalize_value(self, option_id: str, value: Any) -> Any:
        return _MODE_BY_SPELLING.get(str(value), value) if option_id == MODE else value

    def prepare_choice(self, options: ConfigOptions, option_id: str, value: Any) -> ConfigOptions:
        self._trust.check_choice(option_id, value)
        # `gemini -p` lists no models, and takes any id.
        is_unlisted = option_id == MODEL and (self._is_headless or str(value) in self._api_models)
        return config_options.add_models(options, [value]) if is_unlisted else options

    def get_consent_request(
        self, context: ClientContext, choice: tuple[str, Any] | None = None
    ) -> ConsentRequest | None:
        return None if context.unattended else self._trust.get_request(choice)

    async def apply_consent(self, agent: AgentConnection, key: str, option_id: str | None) -> bool:
        answer = self._trust.parse_answer(option_id)
        if answer.is_permanent:
            rule = {"path": key, "isTrusted": answer.is_trusted}
            if not (await agent.send_request("_gemini/save_trust", rule))["isSaved"]:
                host_context = disable_sandbox(self._context)
                await self._launcher.send_request(host_context, "_gemini/save_trust", rule)
        self._trust.apply_answer(key, answer)
        return answer.is_trusted

    def pop_notices(self) -> list[Json]:
        notices = [*self._launcher.pop_notices(), *self._mcp_notices, *self._trust.list_notices()]
        new_notices = [notice for notice in notices if notice not in self._shown_notices]
        self._shown_notices += new_notices
        return new_notices

    async def save_state(self, agent: AgentConnection) -> bool:
        if self._is_headless:
            return True
        response = await agent.send_request("_gemini/export_state", {"sessionId": self._session_id})
        self._memory_state = response.get("state")
        return self._memory_state is not None

    async def has_external_changes(self, agent: AgentConnection) -> bool:
        status = await agent.send_request("_gemini/chat_file", {"sessionId": self._session_id})
        return bool(status.get("isModified"))

    async def _build_launch_spec(self, context: ClientContext, workspace: Workspace) -> LaunchSpec:
        launch = await self._launcher.get_launch(context, workspace, self._trust.list_trusted())
        return build_headless_launch(launch) if _uses_headless(context) else launch

    def _update_thought_level(self, options: ConfigOptions) -> ConfigOptions:
        if self._is_headless:
            return options
        return thought_level.update_option(options, self._api_models)

    def _collect_history(self, data: bytes) -> list[DriverEvent]:
        """A large record arrives in pieces, and is stored only when it is complete."""
        self._partial_record += data
        return [HistoryEntry(self._partial_record.take_bytes())] if data.endswith(b"\n") else []


def _uses_headless(context: ClientContext) -> bool:
    return context.unattended is not None and context.unattended.backend == "headless"
