"""Full-text search of sessions."""

from acp_server.protocol.content import AGENT_CHUNK, THOUGHT_CHUNK, build_text_chunk
from acp_server.storage.tables import session_queries
from tests.unit.storage.helpers import add_turn, list_ids, make_session

MATCHING_QUERIES = [
    "parser fix",
    "STRASSE release pars",
    "foo_bar",
    "bar",
    "src/foo_bar.py",
    "数据库",
    "库迁",
    "移",
    "utf8",
    "हिन्दी",
    "🚀",
    "splitword",
    '"fix',
    "fix* (parser) -release ^src: \0\ud800",
    "++",
]
OTHER_QUERIES = [
    "fix unrelated",
    "arser",
    "据数",
    "thought",
    "fix OR parser",
    "NEAR(fix)",
    '"',
    "*",
]


async def test_words_match_in_any_order_across_title_and_messages(store):
    store.sessions.save(make_session(title="Release C++"))
    store.sessions.save(make_session("other", title="Unrelated"))
    await add_turn(store, "s", 0, "Fix src/foo_bar.py", "Straße हिन्दी 🚀")
    await add_turn(store, "s", 1, "用utf8做数据库迁移", "The parser")
    for kind, text in ((THOUGHT_CHUNK, "thought"), (AGENT_CHUNK, "split"), (AGENT_CHUNK, "word")):
        store.events.append("s", 2, build_text_chunk(kind, text))
    await store.events.compact_turn("s", 2, iter)

    expected = {query: ["s"] for query in MATCHING_QUERIES} | {query: [] for query in OTHER_QUERIES}
    assert {query: await list_ids(store, query=query) for query in expected} == expected
    assert await list_ids(store, query=" ".join(map(str, range(3000)))) == []


async def test_renaming_replaces_only_the_title_terms(store):
    store.sessions.save(make_session(title="Old shared"))
    await add_turn(store, "s", 0, "shared")
    store.sessions.set_title("s", "New")
    await store.flush()
    assert await list_ids(store, query="old") == []
    assert await list_ids(store, query="new shared") == ["s"]


async def test_paging_is_the_same_for_recent_and_indexed_matches(store, monkeypatch):
    monkeypatch.setattr(session_queries, "_RECENT_SESSION_COUNT", 6)
    monkeypatch.setattr(session_queries, "_RARE_TERM_MATCHES", 10)
    titles = {number: f"all two{number % 2} five{number % 5}" for number in range(30)}
    for number, title in titles.items():
        store.sessions.save(make_session(str(number), title=title, updated_at=number))
    await store.flush()
    for query, step in (("all", 1), ("all two0", 2), ("five0", 5), ("two0 five0 al", 10)):
        session_numbers, after = [], None
        while page := await store.sessions.list_page(3, query=query, after=after):
            session_numbers += [int(record.id) for record in page]
            after = (page[-1].updated_at, page[-1].id)
        assert session_numbers == list(range(0, 30, step))[::-1]
    assert await list_ids(store, query="all", agent="qwen") == []
    assert await list_ids(store, query="two0 two1") == []
    assert await list_ids(store, 2, query="five0", cwd="/project") == ["25", "20"]
