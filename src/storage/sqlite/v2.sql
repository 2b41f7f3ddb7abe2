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
