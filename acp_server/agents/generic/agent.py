"""Any ACP agent, as an `AgentSpec` describes it."""

import copy
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread

from acp_server import platforms
from acp_server.agents.generic import capabilities, positions
from acp_server.agents.generic.spec import AgentSpec
from acp_server.agents.generic.spec_driver import SpecDriver
from acp_server.agents.interface import Agent, SessionDriver, SessionSetup
from acp_server.agents.probe import open_probe_session
from acp_server.client_context import ClientContext, SignIn, Workspace
from acp_server.errors import BrokerError, InvalidInputError
from acp_server.processes.agent_connection import AgentConnection, MessageListener
from acp_server.processes.pool import ProcessPool
from acp_server.processes.spawn import LaunchSpec, compute_launch_key, remove_volatile_variables
from acp_server.protocol import config_options
from acp_server.protocol.content import Json
from acp_server.settings import CHILD_VARIABLE
from acp_server.storage.records import SessionRecord

# `exec --trust` passes it. Folder trust is Gemini's concept.
_TRUST_FLAG = "--skip-trust"


def find_program(spec: AgentSpec, context: ClientContext) -> str | None:
    path = dict(spec.env).get("PATH") or context.env.get("PATH")
    return platforms.find_executable(os.path.expanduser(spec.command[0]), path)


class GenericAgent(Agent):
    def __init__(
        self, pool: ProcessPool, spec: AgentSpec, is_default: Callable[[ClientContext], bool]
    ) -> None:
        """A client's flags and sign-in apply only to the agent for which `is_default` holds."""
        self.name, self.title, self.supports_rewind = spec.name, spec.title, spec.rewind
        self._pool = pool
        self._spec = spec
        self._is_default = is_default

    def create_driver(self, record: SessionRecord) -> SessionDriver:
        return SpecDriver(record, self._spec, self.get_launch_spec, self.prepare_process)

    def require_cut_point(self, history: bytes) -> None:
        position = positions.read_last_position(history)
        if position is None or position.cursor_id is None:
            raise InvalidInputError(
                f"{self.title} cannot cut its history there, because it announced no cursor at the "
                "end of the previous turn. Choose an earlier turn."
            )

    def prepare_fork(self, parent: SessionRecord, record: SessionRecord) -> None:
        source_id = parent.agent_session_id or parent.driver_state.get(positions.FORK_SOURCE)
        if source_id and parent.turn_count:
            record.driver_state[positions.FORK_SOURCE] = source_id

    async def get_launch_spec(
        self, context: ClientContext, workspace: Workspace | None = None
    ) -> LaunchSpec:
        cwd = workspace.cwd if workspace else context.cwd
        return await anyio.to_thread.run_sync(self._build_launch_spec, context, cwd)

    async def describe_capabilities(self, context: ClientContext) -> Json:
        return capabilities.convert_response(await self._read_initialize_response(context), context)

    async def authenticate(
        self, context: ClientContext, params: Json, listener: MessageListener
    ) -> None:
        if params.get("_meta"):  # It may hold a key, which other clients must not use.
            await self.add_setup_request(context, "authenticate", params)
        else:
            async with self._borrow_process(context) as agent:
                await agent.authenticate(params, listener)

    async def add_setup_request(self, context: ClientContext, method: str, params: Json) -> None:
        earlier = [item for item in context.sign_in.requests if item != (method, params)]
        trial_context = copy.copy(context)
        trial_context.sign_in = SignIn(requests=(*earlier, (method, params)))
        async with self._borrow_process(trial_context):
            context.sign_in = trial_context.sign_in

    async def prepare_process(self, context: ClientContext, agent: AgentConnection) -> None:
        await agent.send_setup_requests(self._get_setup_requests(context))

    async def get_auth_status(self, context: ClientContext) -> Json:
        return dict(await self._forward_request(context, "auth/status"))

    async def log_out(self, context: ClientContext) -> None:
        async with self._borrow_process(context) as agent:
            await agent.forward_request("logout", {})
            agent.has_setup = False
        context.sign_in = SignIn()

    async def get_login_command(self, context: ClientContext) -> list[str]:
        method = await self._find_login_method(context)
        return [*(await self.get_launch_spec(context)).argv, *(method.get("args") or [])]

    async def get_login_env(self, context: ClientContext) -> dict[str, str]:
        return dict(self._spec.env) | ((await self._find_login_method(context)).get("env") or {})

    async def list_models(self, context: ClientContext, *, refresh: bool) -> Json:
        driver = self.create_driver(SessionRecord(str(uuid.uuid4()), context.cwd, self.name))
        setup = SessionSetup(context, Workspace(context.cwd), {})
        async with open_probe_session(self._pool, driver, setup) as (_, opened):
            option = config_options.find_option(opened.options, config_options.MODEL) or {}
        models = [
            {
                "id": choice["value"],
                "name": choice["name"],
                "description": choice.get("description") or "",
                "contextLimits": None,
            }
            for choice in config_options.list_choices(option)
        ]
        return {"models": models, "fetchedAt": time.time(), "stale": False}

    async def list_tools(self, context: ClientContext) -> list[str]:
        raise BrokerError(f"ACP has no method that lists the tools of {self.title}.")

    async def run_diagnostics(self, context: ClientContext) -> list[Json]:
        try:
            await self._read_initialize_response(context)
        except BrokerError as error:
            return [{"name": "Agent", "status": "fail", "detail": error.message}]
        return [{"name": "Agent", "status": "ok", "detail": f"{self.title} responds"}]

    def _build_launch_spec(self, context: ClientContext, cwd: str) -> LaunchSpec:
        spec = self._spec
        if (program := find_program(spec, context)) is None:
            hint = f" Run `npm install -g {spec.npm_package}`." if spec.npm_package else ""
            raise BrokerError(
                f"The agent {self.name} needs {spec.command[0]!r}, but there is no such "
                f"program.{hint}"
            )
        flags = context.agent_args if self._is_default(context) else []
        if context.unattended:
            flags = [flag for flag in flags if flag != _TRUST_FLAG]
        argv = [program, *spec.command[1:], *flags]
        env = remove_volatile_variables(context.env) | dict(spec.env)
        env |= {"PWD": cwd, CHILD_VARIABLE: "1"}
        attributes = context.process_attributes
        key = compute_launch_key(
            argv,
            env,
            attributes,
            os.stat(program).st_mtime_ns,
            self._get_setup_requests(context),
            # A different key makes a shared session reopen, with or without the restriction.
            spec.levels.get(context.unattended.level) if context.unattended else None,
        )
        return LaunchSpec(key, self.title, None, argv, env, cwd, attributes)

    def _get_setup_requests(self, context: ClientContext) -> tuple[tuple[str, Json], ...]:
        return context.sign_in.requests if self._is_default(context) else ()

    async def _find_login_method(self, context: ClientContext) -> Json:
        response = await self._read_initialize_response(context)
        if method := capabilities.find_login_method(response, context):
            return method
        raise BrokerError(
            f"{self.title} offers no sign-in in a terminal. Run it itself to sign in."
        )

    async def _read_initialize_response(self, context: ClientContext) -> Json:
        async with self._borrow_process(context) as agent:
            return await agent.wait_until_initialized()

    async def _forward_request(self, context: ClientContext, method: str) -> Any:
        async with self._borrow_process(context) as agent:
            return await agent.forward_request(method, {})

    @asynccontextmanager
    async def _borrow_process(self, context: ClientContext) -> AsyncIterator[AgentConnection]:
        launch = await self.get_launch_spec(context)
        async with self._pool.borrow(launch, context.settings) as agent:
            await self.prepare_process(context, agent)
            yield agent
