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
