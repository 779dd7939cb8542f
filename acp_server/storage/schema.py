"""The store's tables and format number. docs/sessions.md describes them."""

from sqlite3 import Connection

from acp_server.storage.errors import StorageError

APPLICATION_ID = int.from_bytes(b"GemB")
FORMAT_VERSION = 2

# A format 1 process that opened the store before the migration still uses these tables, so their
# definitions must not change. Both formats keep their session locks in `claims`.
FORMAT_1_STATEMENTS = (
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        cwd TEXT NOT NULL,
        created_at REAL NOT NULL,
        updated_at REAL NOT NULL,
        title TEXT,
        parent TEXT,
        prompts INTEGER NOT NULL,
        settled INTEGER NOT NULL,
        adopted INTEGER NOT NULL,
        agent TEXT NOT NULL,
        details BLOB NOT NULL,
        real_cwd TEXT NOT NULL
    )""",
    "CREATE INDEX sessions_by_age ON sessions (updated_at, id)",
    "CREATE INDEX sessions_by_folder ON sessions (real_cwd, updated_at, id)",
    """CREATE TABLE events (
        session TEXT NOT NULL,
        seq INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (session, seq)
    )""",
    "CREATE TABLE agent_log (seq INTEGER PRIMARY KEY, session TEXT NOT NULL, body BLOB NOT NULL)",
    "CREATE INDEX agent_log_by_session ON agent_log (session, seq)",
    "CREATE TABLE claims (session TEXT PRIMARY KEY, owner BLOB NOT NULL, status BLOB NOT NULL)",
)

FORMAT_2_STATEMENTS = (
    # `legacy_revision` is set while the row is a copy of a session in the format 1 tables.
    """CREATE TABLE session_records (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        agent TEXT NOT NULL,
        origin TEXT NOT NULL,
        updated_at REAL NOT NULL,
        title TEXT,
        turn_count INTEGER NOT NULL,
        is_external INTEGER NOT NULL,
        real_cwd TEXT NOT NULL,
        legacy_revision TEXT,
        details BLOB NOT NULL
    )""",
    "CREATE INDEX session_records_by_time ON session_records (updated_at, id)",
    "CREATE INDEX session_records_by_cwd ON session_records (real_cwd, updated_at, id)",
    "CREATE INDEX session_records_external ON session_records (id) WHERE is_external",
    "CREATE INDEX session_records_legacy ON session_records (id) WHERE legacy_revision NOTNULL",
    """CREATE TABLE turns (
        session_id TEXT NOT NULL,
        turn_index INTEGER NOT NULL,
        id TEXT NOT NULL,
        state TEXT NOT NULL,
        history_position INTEGER,
        details BLOB NOT NULL,
        PRIMARY KEY (session_id, turn_index)
    )""",
    # In this table and the next, exactly one of `body` and `blob_id` is set.
    """CREATE TABLE session_events (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        session_id TEXT NOT NULL,
        turn_index INTEGER,
        blob_id INTEGER,
        body BLOB
    )""",
    "CREATE INDEX session_events_by_session ON session_events (session_id)",
    "CREATE INDEX session_events_by_turn ON session_events (session_id, turn_index)",
    "CREATE INDEX session_events_by_blob ON session_events (blob_id) WHERE blob_id NOTNULL",
    """CREATE TABLE agent_history (
        session_id TEXT NOT NULL,
        position INTEGER NOT NULL,
        blob_id INTEGER,
        body BLOB,
        PRIMARY KEY (session_id, position)
    )""",
    "CREATE INDEX agent_history_by_blob ON agent_history (blob_id) WHERE blob_id NOTNULL",
    # `turn_index` is NULL for a revert.
    """CREATE TABLE file_changes (
        sequence INTEGER PRIMARY KEY,
        session_id TEXT NOT NULL,
        turn_index INTEGER,
        details BLOB NOT NULL
    )""",
    "CREATE INDEX file_changes_by_session ON file_changes (session_id)",
    """CREATE TABLE blobs (
        id INTEGER PRIMARY KEY,
        digest BLOB NOT NULL UNIQUE,
        size INTEGER NOT NULL,
        chunk_ids TEXT NOT NULL
    )""",
    """CREATE TABLE blob_references (
        session_id TEXT NOT NULL,
        blob_id INTEGER NOT NULL,
        reference_count INTEGER NOT NULL,
        PRIMARY KEY (session_id, blob_id)
    ) WITHOUT ROWID""",
    "CREATE INDEX blob_references_by_blob ON blob_references (blob_id)",
    # The data has its own table, so that a change of `reference_count` does not rewrite it.
    """CREATE TABLE chunks (
        id INTEGER PRIMARY KEY,
        digest BLOB NOT NULL UNIQUE,
        reference_count INTEGER NOT NULL
    )""",
    "CREATE TABLE chunk_data (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE search_documents (id INTEGER PRIMARY KEY, terms TEXT NOT NULL)",
    # Terms are normalized in Python. The `ascii` tokenizer only splits them at spaces.
    """CREATE VIRTUAL TABLE search_index USING fts5 (
        terms, content = search_documents, content_rowid = id,
        tokenize = ascii, detail = none, columnsize = 0
    )""",
    "INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1)",
    # A secure delete rewrites one page per term, so small pages make it faster.
    "INSERT INTO search_index (search_index, rank) VALUES ('pgsz', 500)",
)


def read_format_version(connection: Connection, path: str) -> int:
    """Returns the format, 0 for an empty file. Raises for a foreign or newer database."""
    application_id, version, table_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if table_count and application_id != APPLICATION_ID:
        raise StorageError(f"{path} is another program's database. Move it away.")
    if version > FORMAT_VERSION:
        raise StorageError(
            f"The session store {path} has format {version}, from a newer Gemini Broker. "
            "Upgrade this one. The store was left as it is."
        )
    return int(version)
