-- Format 1. Times are milliseconds since 1970.
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    profile TEXT NOT NULL,
    workspace TEXT NOT NULL,
    created INTEGER NOT NULL,
    thread TEXT,
    -- For a sub-agent, the id of the session that started it.
    parent TEXT,
    -- The runtime that last claimed the session. It counts only while its lock file is held.
    owner TEXT,
    -- Whether that runtime was serving.
    served INTEGER NOT NULL,
    -- Counts its claims.
    epoch INTEGER NOT NULL DEFAULT 0,
    -- The rest is derived from the journal, for lists.
    updated INTEGER NOT NULL,
    turns INTEGER NOT NULL DEFAULT 0,
    finished INTEGER NOT NULL DEFAULT 0,
    unfinished INTEGER NOT NULL DEFAULT 0,
    indexed_turns INTEGER NOT NULL DEFAULT 0,
    title TEXT NOT NULL DEFAULT '',
    goal TEXT NOT NULL DEFAULT 'null'
) STRICT;
CREATE INDEX sessions_by_profile ON sessions (profile, key);
CREATE INDEX sessions_to_adopt ON sessions (key) WHERE served = 1 AND unfinished = 1 AND parent IS NULL;
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;

-- Most sessions have the same tools, so each list is stored once.
CREATE TABLE tool_lists (
    hash BLOB PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

CREATE TABLE prefixes (
    session INTEGER PRIMARY KEY,
    system TEXT NOT NULL,
    tools BLOB NOT NULL,
    memory_instruction TEXT
) STRICT;

-- One batch of a journal: JSON records, a line each, of which the first is at `position`.
CREATE TABLE records (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    lines TEXT NOT NULL
) STRICT;

-- The index of `records` by session. Each row is listed in exactly one of these two.
CREATE TABLE recent (
    record INTEGER PRIMARY KEY,
    session INTEGER NOT NULL
) STRICT;

CREATE TABLE placed (
    session INTEGER NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (session, record)
) STRICT, WITHOUT ROWID;

-- The full-text index. It holds no text: a passage names the line of `records` that it is.
CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    record INTEGER NOT NULL,
    line INTEGER NOT NULL
) STRICT;
CREATE VIRTUAL TABLE words USING fts5(text, content = '', contentless_delete = 1, tokenize = 'porter ascii');

-- The last row of `records` that has been indexed.
CREATE TABLE indexed (through INTEGER NOT NULL) STRICT;
INSERT INTO indexed VALUES (0);

-- The ledger. A change is one or more steps, each of which edits files whole or not at all.
CREATE TABLE changes (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    actor TEXT NOT NULL,
    session TEXT,
    first_turn INTEGER,
    last_turn INTEGER,
    at INTEGER NOT NULL,
    batch TEXT UNIQUE
) STRICT;
CREATE INDEX changes_by_profile ON changes (profile, key);

CREATE TABLE steps (
    change INTEGER NOT NULL,
    step INTEGER NOT NULL,
    summary TEXT NOT NULL,
    -- A JSON list of the [change, step] pairs that this one takes back.
    undoes TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0,
    -- Set once its files are written. After a crash, a step without it is rolled back.
    confirmed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (change, step)
) STRICT;
CREATE INDEX steps_unconfirmed ON steps (change) WHERE confirmed = 0;

-- A side with no mode had nothing at the path. A mode is as in st_mode.
CREATE TABLE edits (
    change INTEGER NOT NULL,
    step INTEGER NOT NULL,
    path TEXT NOT NULL,
    before BLOB,
    before_mode INTEGER,
    after BLOB,
    after_mode INTEGER,
    PRIMARY KEY (change, step, path)
) STRICT;

-- File contents by their SHA-256.
CREATE TABLE blobs (
    hash BLOB PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE skill_usage (
    profile TEXT NOT NULL,
    skill TEXT NOT NULL,
    uses INTEGER NOT NULL,
    edits INTEGER NOT NULL,
    last_used INTEGER,
    last_edited INTEGER,
    PRIMARY KEY (profile, skill)
) STRICT;

-- A review is due while a `due` turn is beyond its `reviewed` turn.
CREATE TABLE reviews (
    session INTEGER PRIMARY KEY,
    memory_reviewed INTEGER NOT NULL DEFAULT 0,
    skills_reviewed INTEGER NOT NULL DEFAULT 0,
    memory_due INTEGER NOT NULL,
    skills_due INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL DEFAULT 0,
    -- How many reviews in a row saved nothing.
    empty_reviews INTEGER NOT NULL DEFAULT 0,
    owner TEXT
) STRICT;
CREATE INDEX reviews_running ON reviews (owner) WHERE owner IS NOT NULL;
CREATE INDEX reviews_due ON reviews (session) WHERE memory_due > memory_reviewed OR skills_due > skills_reviewed;

-- What reviews noticed about skills that cover the same ground.
CREATE TABLE overlap_notes (
    key INTEGER PRIMARY KEY,
    profile TEXT NOT NULL,
    note TEXT NOT NULL
) STRICT;

CREATE TABLE timetables (
    profile TEXT PRIMARY KEY,
    first_check INTEGER,
    curated INTEGER,
    swept INTEGER,
    active INTEGER,
    paused INTEGER NOT NULL DEFAULT 0,
    -- The runtime that is curating or sweeping.
    owner TEXT
) STRICT, WITHOUT ROWID;

-- A `day` is the time at which it starts, in UTC.
CREATE TABLE spending (
    profile TEXT NOT NULL,
    work TEXT NOT NULL,
    day INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (profile, work, day)
) STRICT, WITHOUT ROWID;

CREATE TABLE curator_runs (
    key INTEGER PRIMARY KEY,
    profile TEXT NOT NULL,
    batch TEXT NOT NULL,
    report TEXT NOT NULL,
    UNIQUE (profile, batch)
) STRICT;

CREATE TABLE proposals (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    target TEXT NOT NULL,
    about TEXT NOT NULL,
    UNIQUE (profile, target)
) STRICT;

-- As `edits`, with the contents in place, so that they go with the proposal.
CREATE TABLE proposed_edits (
    proposal INTEGER NOT NULL,
    path TEXT NOT NULL,
    before BLOB,
    before_mode INTEGER,
    after BLOB,
    after_mode INTEGER,
    PRIMARY KEY (proposal, path)
) STRICT;

CREATE TABLE token_usage (
    profile TEXT NOT NULL,
    day INTEGER NOT NULL,
    purpose TEXT NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    PRIMARY KEY (profile, day, purpose)
) STRICT, WITHOUT ROWID;

-- The values of hosts' tables, as JSON.
CREATE TABLE host_values (
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    expires INTEGER,
    session TEXT,
    PRIMARY KEY (name, key)
) STRICT;
CREATE INDEX host_values_by_expiry ON host_values (expires) WHERE expires IS NOT NULL;
CREATE INDEX host_values_by_session ON host_values (session) WHERE session IS NOT NULL;

-- How each real goal that loaded a skill has ended.
CREATE TABLE skill_goals (
    profile TEXT NOT NULL,
    session TEXT NOT NULL,
    goal INTEGER NOT NULL,
    skill TEXT NOT NULL,
    done INTEGER NOT NULL,
    turns INTEGER NOT NULL,
    PRIMARY KEY (profile, session, goal, skill)
) STRICT;

-- A written case names its skill. A recorded one names its goal, and is for each skill that the goal loaded.
CREATE TABLE cases (
    key INTEGER PRIMARY KEY,
    profile TEXT NOT NULL,
    skill TEXT,
    session TEXT,
    goal INTEGER,
    contract TEXT NOT NULL,
    root TEXT NOT NULL
) STRICT;

CREATE INDEX cases_by_profile ON cases (profile);
CREATE INDEX cases_by_session ON cases (session);

CREATE TABLE case_files (
    trial_case INTEGER NOT NULL,
    path TEXT NOT NULL,
    mode INTEGER NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (trial_case, path)
) STRICT;

CREATE INDEX case_files_by_hash ON case_files (hash);

-- Apart from `blobs`, since these go with their last case.
CREATE TABLE case_blobs (
    hash BLOB PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE trials (
    profile TEXT NOT NULL,
    skill TEXT NOT NULL,
    of_edits INTEGER NOT NULL,
    log TEXT NOT NULL,
    PRIMARY KEY (profile, skill, of_edits)
) STRICT;
