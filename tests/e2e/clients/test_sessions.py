import json

from acp_clients.demo.model import build_text_reply, build_tool_reply


async def create_closed_session(environment, *prompts):
    session = await environment.start_session()
    for prompt in prompts:
        await session.prompt(prompt)
    await session.request("close")
    return session.id


async def test_list_searches_titles_and_messages(faulty_environment):
    cats = await create_closed_session(faulty_environment, "echo Cats", "echo ÉCLAIR 100%")
    dogs = await create_closed_session(faulty_environment, "echo Dogs \x1b[31m")

    def search_sessions(*prompt):
        return [
            session["sessionId"]
            for session in faulty_environment.run_cli_json("sessions", "list", *prompt)
        ]

    assert search_sessions() == [dogs, cats]
    assert search_sessions("éclair") == search_sessions("100%", "cat") == [cats]
    assert search_sessions("birds") == []
    table = faulty_environment.run_cli("sessions", "list").stdout
    assert table.splitlines()[2].split()[0] == cats[:8]
    assert "\x1b" not in table


async def test_show_prints_markdown_or_json_lines(environment):
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="new\n"),
        build_text_reply("Do", "ne."),
    )
    session_id = await create_closed_session(environment, "Write it")

    markdown = environment.run_cli("sessions", "show", session_id[:6]).stdout
    lines = environment.run_cli("sessions", "show", session_id, "--json").stdout.splitlines()

    for part in ("# Write it", "## You\n\nWrite it", "```diff", "+new", "Done."):
        assert part in markdown
    assert [json.loads(line)["seq"] for line in lines] == list(range(1, len(lines) + 1))


async def test_delete_and_prune(faulty_environment):
    deleted = await create_closed_session(faulty_environment, "echo deleted")
    kept = await create_closed_session(faulty_environment, "echo kept")
    empty = await create_closed_session(faulty_environment)
    live = await faulty_environment.start_session()

    def get_session_ids(*args):
        return [
            session["sessionId"] for session in faulty_environment.run_cli_json("sessions", *args)
        ]

    assert (
        "There is no session"
        in faulty_environment.run_cli("sessions", "delete", deleted, "zzz").stderr
    )
    assert get_session_ids("delete", deleted[:8]) == [deleted]
    assert get_session_ids("prune", "--dry-run") == get_session_ids("prune") == [empty]
    assert get_session_ids("prune", "--older-than", "1d") == []
    assert get_session_ids("prune", "--older-than", "0h") == [kept]
    assert get_session_ids("list", "--empty") == [live.id]
