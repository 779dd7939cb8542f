import asyncio
import json

from tests.support.environment import write_file


async def test_unknown_methods_and_fields_are_forwarded_unchanged(faulty_environment):
    session = await faulty_environment.start_session(checks_schema=False)
    editor = session.editor

    async def handle_vendor_request(params):
        return {"answer": 42}

    editor.handlers["_vendor/ask"] = handle_vendor_request
    result = await session.prompt("extensions", _meta={"mine": [1]})

    assert (session.open_response["futureField"], session.open_response["_meta"]["agent"]) == (
        1,
        "own",
    )
    assert result["sawMeta"] == {"mine": [1], "gemini": {"sessionUsage": {}}}
    unknown_notification = {
        "sessionId": session.id,
        "update": {"sessionUpdate": "future_kind", "size": 3},
        "_meta": {"a": 1},
    }
    assert unknown_notification in editor.get_calls("session/update")
    assert editor.get_calls("_vendor/note") == [{"sessionId": session.id}]
    assert json.loads(session.get_texts()[0])["result"] == {"answer": 42}
    for params in ({"x": 1}, {"sessionId": session.id}):
        assert (await editor.request("_vendor/do", params))["echo"] == params


async def test_a_client_gets_only_the_update_kinds_that_it_supports(faulty_environment):
    for capabilities, kinds in (({}, []), ({"plan": {}}, ["plan_removed"])):
        session = await faulty_environment.start_session(
            capabilities=capabilities, checks_schema=False
        )
        await session.prompt("optional")
        updates = session.get_updates("plan_removed", "compaction_update", "subagent_update")
        assert [update["sessionUpdate"] for update in updates] == kinds


async def test_text_that_is_not_acp_never_reaches_a_client(faulty_environment):
    session = await faulty_environment.start_session()
    await session.prompt("non-acp")
    assert {message.get("method") for message in session.editor.received} == {
        None,
        "session/update",
    }
    assert session.get_agent_text() == "done"


async def test_file_reads_are_served_only_inside_the_workspace(faulty_environment):
    secret = write_file(faulty_environment.root / "secret", "hidden")
    (faulty_environment.project / "link").symlink_to(secret)
    crlf = write_file(faulty_environment.project / "crlf", "a\r\nb")
    session = await faulty_environment.start_session()
    for path in (crlf, secret, faulty_environment.project / "link"):
        await session.prompt(f"read {path}")
    inside, *outside = map(json.loads, session.get_texts()[::2])
    assert inside["result"] == {"content": "a\r\nb"}
    assert ["outside the workspace" in reply["error"]["message"] for reply in outside] == [
        True,
        True,
    ]


async def test_a_stalled_client_is_dropped_without_blocking_others(faulty_environment):
    session = await faulty_environment.start_session(checks_schema=False)
    slow_editor = await faulty_environment.start_editor(
        "--max-backlog-mb=1", checks_schema=False, line_limit=2**16
    )
    await slow_editor.open_session(session.id)
    slow_editor.is_reading.clear()

    await session.prompt("flood 3000 4000")

    assert len(session.get_texts()) == 3001
    slow_editor.is_reading.set()
    assert await asyncio.wait_for(slow_editor.process.wait(), 30) == 1
    loaded = await (await faulty_environment.start_editor(checks_schema=False)).open_session(
        session.id
    )
    assert loaded.get_agent_text() == session.get_agent_text()


async def test_a_backlog_of_text_chunks_arrives_whole_in_fewer_updates(faulty_environment):
    session = await faulty_environment.start_session()

    await session.prompt("burst 2000 6")

    assert session.get_agent_text().split() == [*map(str, range(2000)), "done"]
    assert len(session.get_texts()) < 2000
