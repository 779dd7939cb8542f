"""Migration of a store that release 0.1.0 wrote, compared with that release's own output."""

import json

import pytest

from acp_server.storage.errors import StorageError
from acp_server.storage.records import TurnState
from tests.unit.storage.helpers import (
    FORMAT_1_DIRECTORY,
    copy_format_1_store,
    count_rows,
    list_ids,
    run_sql,
)


@pytest.fixture(autouse=True)
def format_1_store(store_path):
    copy_format_1_store(store_path)


def read_shown_events(name):
    """Returns the session id and the updates that `sessions show --json` printed."""
    text = (FORMAT_1_DIRECTORY / f"show-{name}.jsonl").read_text(encoding="utf-8")
    lines = [json.loads(line) for line in text.splitlines()]
    return lines[0]["sessionId"], [line["update"] for line in lines]


def build_markers(turn):
    marker = {"sessionUpdate": "_broker/turn"}
    start = {"promptId": turn.prompt_id} if turn.prompt_id else {}
    end = {"error": turn.error} if turn.error else {"stopReason": turn.stop_reason}
    return {**marker, "state": "started", **start}, {**marker, "state": "ended", **end}


@pytest.mark.parametrize("name", ["main", "fork", "imported", "qwen"])
async def test_turns_events_and_history_match_format_1(store, name):
    session_id, expected = read_shown_events(name)
    sql = "SELECT body FROM agent_log WHERE session = ? ORDER BY seq"
    expected_history = b"".join(body for (body,) in run_sql(store.path, sql, session_id))
    rebuilt = []
    for turn in await store.turns.list(session_id):
        start, end = build_markers(turn)
        rebuilt += [start, *await store.events.read_turn(session_id, turn.index), end]
        assert turn.history_position is None
    assert rebuilt == expected
    assert await store.agent_history.read(session_id) == expected_history


@pytest.mark.parametrize("agent", ["gemini", "qwen"])
async def test_records_match_the_format_1_list(store, agent):
    entries = json.loads((FORMAT_1_DIRECTORY / f"list-{agent}.json").read_bytes())
    records = await store.sessions.list_page(50, agent=agent)
    for record, info in zip(records, entries, strict=True):
        expected = info["_meta"]["broker"]
        options = {option["id"]: option["currentValue"] for option in record.config_options}
        assert record.id == record.agent_session_id == info["sessionId"]
        assert (record.cwd, record.title) == (info["cwd"], info["title"])
        assert (record.turn_count, record.parent_id) == (expected["prompts"], expected["parent"])
        assert (options.get("model"), options.get("mode")) == (expected["model"], expected["mode"])
        assert record.usage == (expected["usage"] or {})


async def test_states_options_and_search_index_are_built(store):
    main_id, fork_id = (read_shown_events(name)[0] for name in ("main", "fork"))
    states = [turn.state for turn in await store.turns.list(main_id)]
    assert states == [*[TurnState.COMPLETED] * 2, TurnState.CANCELLED, TurnState.FAILED]
    record = await store.sessions.get(main_id)
    mode = record.config_options[1]
    assert (mode["category"], mode["type"], mode["currentValue"]) == ("mode", "select", "autoEdit")
    assert [option["value"] for option in mode["options"]][:2] == ["default", "autoEdit"]
    assert "available_commands_update" in record.state_updates
    assert set(await list_ids(store, query="noisy 迁移 foo_bar")) == {main_id, fork_id}
    assert await list_ids(store, query="partial renamed") == [main_id]
    assert set(await list_ids(store, query="listed")) == await store.sessions.get_external_ids()
    assert len(await store.sessions.get_external_ids()) == 1
    assert count_rows(store.path, "events") == 0
    assert run_sql(store.path, "PRAGMA user_version") == [(2,)]


async def test_failed_migration_changes_nothing(store, store_path):
    sql = "UPDATE events SET body = x'7b' WHERE session = ?"
    run_sql(store_path, sql, read_shown_events("qwen")[0])
    original = store_path.read_bytes()
    with pytest.raises(StorageError, match="is damaged"):
        await store.sessions.count()
    assert store_path.read_bytes() == original
