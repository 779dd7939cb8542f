"""Config options before a session exists, and while one is being opened."""

import uuid
from contextlib import suppress

import anyio
import anyio.to_thread

from acp_server.agents.interface import Agent, SessionSetup
from acp_server.agents.probe import open_probe_session
from acp_server.client_context import Workspace
from acp_server.errors import InvalidInputError
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.config_options import ConfigOptions, build_response_fields
from acp_server.protocol.content import Json
from acp_server.protocol.fallbacks import convert_options
from acp_server.server.call import Call
from acp_server.server.params import InitialOption, OptionsParams, SessionParams
from acp_server.sessions.agent_choice import build_agent_options, require_supported_setup
from acp_server.sessions.client import Client
from acp_server.sessions.option_restore import restore_options
from acp_server.sessions.session import Session
from acp_server.storage.records import SessionRecord


async def describe_options(call: Call, params: OptionsParams) -> Json:
    await anyio.to_thread.run_sync(params.require_directories)
    context, agent, is_fixed = call.client.context, call.client.agent, False
    options: ConfigOptions = []
    if params.session_id is not None:
        session_id = SessionParams(params.session_id).session_id
        record = await call.broker.history.find_record(call.client, session_id)
        agent = call.broker.manager.get_agent(call.client, record)
        options, is_fixed = record.config_options, record.turn_count > 0
    available = await anyio.to_thread.run_sync(call.broker.services.agents.list_available, context)
    options = [
        *(options or await _probe_options(call, params, agent)),
        *build_agent_options(agent, available, is_fixed=is_fixed),
    ]
    return build_response_fields(convert_options(options, context.capabilities))


async def apply_initial_options(
    client: Client, session: Session, entries: list[InitialOption]
) -> None:
    """Ignores an entry that is not available, or that would need the user's consent."""
    for entry in entries:
        await session.binding.get_agent()
        choice = (entry.config_id, entry.value)
        is_known = entry.type in (None, "id", "boolean") and any(
            option["id"] == entry.config_id for option in session.record.config_options
        )
        if is_known and not session.driver.get_consent_request(client.context, choice):
            with suppress(InvalidInputError, RpcError):
                await session.set_option(client, *choice, {})


async def _probe_options(call: Call, params: OptionsParams, agent: Agent) -> ConfigOptions:
    context = call.client.context
    await require_supported_setup(agent, context, call.request.params)
    driver = agent.create_driver(SessionRecord(str(uuid.uuid4()), params.cwd, agent.name))
    workspace = Workspace(params.cwd, tuple(params.additional_directories or ()))
    setup = SessionSetup(context, workspace, {})
    async with open_probe_session(call.broker.services.pool, driver, setup) as (process, opened):
        extra_models = context.settings.extra_models
        return await restore_options(driver, process, opened.options, [], extra_models)
