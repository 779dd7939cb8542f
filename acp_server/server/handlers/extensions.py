"""The `_broker/*` methods that concern no single session."""

import os
import time

import anyio.to_thread

from acp_server import __version__, paths
from acp_server.identity import liveness
from acp_server.protocol.content import Json
from acp_server.server.call import Call
from acp_server.server.params import LiveParams, ModelsParams, Params
from acp_server.storage.errors import StorageError


async def list_models(call: Call, params: ModelsParams) -> Json:
    return await call.client.agent.list_models(call.client.context, refresh=bool(params.refresh))


async def list_agents(call: Call, params: Params) -> Json:
    list_available = call.broker.services.agents.list_available
    agents = await anyio.to_thread.run_sync(list_available, call.client.context)
    return {"agents": [agent.describe() for agent in agents], "default": call.client.agent.name}


async def list_tools(call: Call, params: Params) -> Json:
    return {"tools": await call.client.agent.list_tools(call.client.context)}


async def list_live_sessions(call: Call, params: LiveParams) -> Json:
    live = call.broker.live
    entries = await live.list_entries(call.client.context, rescan=True)
    if params.subscribe:
        live.subscribe(call.client, entries)
    elif params.subscribe is False:
        live.unsubscribe(call.client)
    return {"sessions": entries}


async def get_status(call: Call, params: Params) -> Json:
    broker = call.broker
    return {
        "pid": os.getpid(),
        "version": __version__,
        "uptimeSeconds": round(time.time() - liveness.describe_current_process()["started_at"]),
        "clients": len(broker.clients) - 1,
        "sessions": len(broker.manager.sessions),
        "children": broker.services.pool.describe_processes(),
        "log": paths.get_log_file(),
    }


async def run_diagnostics(call: Call, params: Params) -> Json:
    store = call.broker.services.store
    try:
        store_finding = {
            "status": "ok",
            "detail": f"{await store.sessions.count()} sessions in {store.path}",
        }
    except StorageError as error:
        store_finding = {"status": "fail", "detail": error.message}
    findings = await call.client.agent.run_diagnostics(call.client.context)
    return {"findings": [*findings, {"name": "Store", **store_finding}]}


async def stop_daemon(call: Call, params: Params) -> Json:
    call.request.after_response.append(call.broker.stop_requested.set)
    return {"pid": os.getpid()}
