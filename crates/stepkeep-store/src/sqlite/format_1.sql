CREATE TABLE runs (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,
    flow    TEXT NOT NULL,
    needs   TEXT NOT NULL,
    status  TEXT NOT NULL,
    created INTEGER NOT NULL,
    ended   INTEGER,
    wake_at INTEGER,
    owner   TEXT,
    claims  INTEGER NOT NULL DEFAULT 0,
    gated   INTEGER NOT NULL DEFAULT 0,
    topic   TEXT,
    -- In the queue at its topic: 'holds' or 'behind'.
    place   TEXT
) STRICT;

CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_flow ON runs (flow);
CREATE INDEX runs_by_end ON runs (flow, ended) WHERE ended IS NOT NULL;
CREATE INDEX runs_by_alarm ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_at_gates ON runs (number) WHERE gated;
CREATE INDEX runs_at_topics ON runs (topic, place) WHERE place IS NOT NULL;

-- `position` is the run's number times 2^32 plus the entry's seq. A run's entries lie together,
-- and an append touches no index.
CREATE TABLE journal (
    position INTEGER PRIMARY KEY,
    time     INTEGER NOT NULL,
    entry    TEXT NOT NULL
) STRICT;

-- Large values, once each, by SHA-256.
CREATE TABLE blobs (
    number INTEGER PRIMARY KEY,
    hash   BLOB NOT NULL UNIQUE,
    json   TEXT NOT NULL
) STRICT;

CREATE TABLE blob_uses (
    run  INTEGER NOT NULL,
    blob INTEGER NOT NULL,
    PRIMARY KEY (run, blob)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_uses_by_blob ON blob_uses (blob);

-- A gate has a row while it is open. Whoever deletes the row has decided it.
CREATE TABLE gates (
    run  INTEGER NOT NULL,
    gate INTEGER NOT NULL,
    PRIMARY KEY (run, gate)
) STRICT, WITHOUT ROWID;

CREATE TABLE inbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    run    INTEGER NOT NULL,
    mail   TEXT NOT NULL
) STRICT;
CREATE INDEX inbox_by_run ON inbox (run);

CREATE TABLE checkpoints (
    run  INTEGER PRIMARY KEY,
    fold TEXT NOT NULL
) STRICT;

-- Results that later calls may reuse. Each goes when it expires, or with the run that made it.
CREATE TABLE cache (
    key     TEXT PRIMARY KEY,
    run     INTEGER NOT NULL,
    made    INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    json    TEXT NOT NULL
) STRICT;
CREATE INDEX cache_by_run ON cache (run);
CREATE INDEX cache_by_expiry ON cache (expires);

CREATE TABLE conversations (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    user   TEXT NOT NULL,
    topic  TEXT NOT NULL,
    owner  TEXT NOT NULL,
    remote TEXT NOT NULL,
    UNIQUE (user, topic, owner, remote)
) STRICT;

CREATE TABLE lines (
    number       INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    json         TEXT NOT NULL
) STRICT;

CREATE INDEX lines_by_conversation ON lines (conversation);

CREATE TABLE tallies (
    key     TEXT PRIMARY KEY,
    count   INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE marks (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
