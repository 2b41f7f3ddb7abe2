-- Format 2.

-- The pictures of a session's messages. The journal names each by its SHA-256, in hexadecimal.
CREATE TABLE images (
    session INTEGER NOT NULL,
    hash TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (session, hash)
) STRICT;

ALTER TABLE token_usage ADD COLUMN cache_write INTEGER NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;
-- In millionths of a dollar. It is null if the price of any of the day's calls is unknown, as in all of format 1.
ALTER TABLE token_usage ADD COLUMN cost INTEGER;

-- Whose project memory a session has. A session of format 1 has none.
ALTER TABLE prefixes ADD COLUMN project TEXT;

-- The last turn that a sweep has passed over. Format 1 stored such turns as reviewed, though they had never been due.
ALTER TABLE reviews ADD COLUMN passed_over INTEGER NOT NULL DEFAULT 0;
UPDATE reviews SET passed_over = max(memory_reviewed, skills_reviewed),
    memory_reviewed = min(memory_reviewed, memory_due), skills_reviewed = min(skills_reviewed, skills_due)
WHERE memory_reviewed > memory_due OR skills_reviewed > skills_due;

-- What the session's reviews have read of its journal so far, as JSON. A review that finds none reads it all.
ALTER TABLE reviews ADD COLUMN bookmark TEXT;

-- The profile with which a host's value is erased.
ALTER TABLE host_values ADD COLUMN profile TEXT;
UPDATE host_values SET profile = json_extract(value, '$.about.profile') WHERE name = 'host sedulo tokens';

-- The index is made again in a form from which words can be erased in place. That takes the exact text that was
-- indexed, which `digest` identifies.
DROP TABLE words;
CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = 'porter ascii');
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE words_in_order USING fts5vocab(words, instance);
DELETE FROM passages;
ALTER TABLE passages ADD COLUMN digest BLOB;
CREATE INDEX passages_by_session ON passages (session);
UPDATE indexed SET through = 0;
UPDATE sessions SET indexed_turns = 0;

-- How many bytes have been deleted since the file was last rewritten.
CREATE TABLE deleted (bytes INTEGER NOT NULL) STRICT;
INSERT INTO deleted VALUES (0);

-- The days on which a profile was used. Skills age by these.
CREATE TABLE days_of_use (
    profile TEXT NOT NULL,
    day INTEGER NOT NULL,
    first_use INTEGER NOT NULL,
    PRIMARY KEY (profile, day)
) STRICT, WITHOUT ROWID;

-- A skill has one trial for each model.
ALTER TABLE trials RENAME TO trials_of_format_1;
CREATE TABLE trials (
    profile TEXT NOT NULL,
    skill TEXT NOT NULL,
    of_edits INTEGER NOT NULL,
    log TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (profile, skill, of_edits, model)
) STRICT;
INSERT INTO trials SELECT profile, skill, of_edits, log, json_extract(log, '$.subject.model') FROM trials_of_format_1;
DROP TABLE trials_of_format_1;

-- The further folders that a session may work in, as a JSON list.
ALTER TABLE sessions ADD COLUMN folders TEXT NOT NULL DEFAULT '[]';
-- The host's own facts about a session, and what the whole session may spend, both as JSON.
ALTER TABLE sessions ADD COLUMN metadata TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sessions ADD COLUMN budget TEXT NOT NULL DEFAULT '{}';

-- The calls that wait for approval, so that any process can list and answer them.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    session TEXT NOT NULL,
    -- Null for a call of the curator, which has no session.
    session_key INTEGER,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    unsandboxed TEXT,
    asked INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    -- Whether the call goes on waiting when its owner has stopped.
    durable INTEGER NOT NULL,
    -- The runtime that attends to the call.
    owner TEXT,
    answer TEXT
) STRICT;
CREATE INDEX approvals_by_session ON approvals (session_key);
CREATE TRIGGER approvals_go_with_their_session AFTER DELETE ON sessions BEGIN
    DELETE FROM approvals WHERE session_key = old.key;
END;
