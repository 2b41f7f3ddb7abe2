-- Times are milliseconds since 1970.
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    profile TEXT NOT NULL,
    workspace TEXT NOT NULL,
    created INTEGER NOT NULL,
    -- The runtime that last claimed the session. It counts only while its lock file is held.
    owner TEXT,
    -- The rest is derived from the journal, for lists.
    updated INTEGER NOT NULL,
    turns INTEGER NOT NULL DEFAULT 0,
    title TEXT NOT NULL DEFAULT '',
    goal TEXT NOT NULL DEFAULT 'null'
) STRICT;
CREATE INDEX sessions_by_profile ON sessions (profile, key);

-- Most sessions have the same tools, so each list is stored once.
CREATE TABLE tool_lists (
    key INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE prefixes (
    session INTEGER PRIMARY KEY,
    system TEXT NOT NULL,
    tools INTEGER NOT NULL
) STRICT;

CREATE TABLE records (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (session, position)
) STRICT;
