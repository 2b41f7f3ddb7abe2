-- The changes of ../sqlite/v2.sql, which explains them.

CREATE TABLE images (
    session BIGINT NOT NULL,
    hash TEXT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (session, hash)
);
-- Pictures are compressed already.
ALTER TABLE images ALTER COLUMN bytes SET STORAGE EXTERNAL;

ALTER TABLE token_usage
    ADD COLUMN cache_write BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN estimated BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN cost BIGINT;

ALTER TABLE prefixes ADD COLUMN project TEXT;

ALTER TABLE reviews ADD COLUMN passed_over BIGINT NOT NULL DEFAULT 0;
UPDATE reviews SET passed_over = greatest(memory_reviewed, skills_reviewed),
    memory_reviewed = least(memory_reviewed, memory_due), skills_reviewed = least(skills_reviewed, skills_due)
WHERE memory_reviewed > memory_due OR skills_reviewed > skills_due;

ALTER TABLE host_values ADD COLUMN profile TEXT COLLATE "C";
UPDATE host_values SET profile = CAST(value AS JSON) -> 'about' ->> 'profile' WHERE name = 'host sedulo tokens';

CREATE TABLE days_of_use (
    profile TEXT COLLATE "C" NOT NULL,
    day BIGINT NOT NULL,
    first_use BIGINT NOT NULL,
    PRIMARY KEY (profile, day)
);

ALTER TABLE reviews ADD COLUMN bookmark TEXT;

ALTER TABLE trials ADD COLUMN model TEXT;
UPDATE trials SET model = CAST(log AS JSON) -> 'subject' ->> 'model';
ALTER TABLE trials DROP CONSTRAINT trials_pkey, ADD PRIMARY KEY (profile, skill, of_edits, model);

ALTER TABLE sessions ADD COLUMN folders TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sessions ADD COLUMN metadata TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sessions ADD COLUMN budget TEXT NOT NULL DEFAULT '{}';

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    profile TEXT COLLATE "C" NOT NULL,
    session TEXT NOT NULL,
    session_key BIGINT REFERENCES sessions (key) ON DELETE CASCADE,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    unsandboxed TEXT,
    asked BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    durable BIGINT NOT NULL,
    owner TEXT,
    answer TEXT
);
CREATE INDEX approvals_by_session ON approvals (session_key);
