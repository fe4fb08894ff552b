-- A topic is a queue of width one. The new name also stops any older process that still has the store open.
ALTER TABLE runs RENAME COLUMN topic TO queue;
-- How many runs may hold its queue at a time.
ALTER TABLE runs ADD width INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD user TEXT NOT NULL DEFAULT '';
-- The id of the run that it is a fork of.
ALTER TABLE runs ADD original TEXT;
-- Equal for a run, its forks and theirs. A run that has nothing to do with a fork has none.
ALTER TABLE runs ADD family INTEGER;
-- The seq and the time of its last entry.
ALTER TABLE runs ADD last INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD updated INTEGER NOT NULL DEFAULT 0;
-- The order in which runs ended.
ALTER TABLE runs ADD end_number INTEGER;

UPDATE runs SET last = position - (number << 32), updated = time FROM journal
WHERE position = (SELECT max(position) FROM journal WHERE position BETWEEN number << 32 AND (number << 32) + 4294967295);

UPDATE runs SET end_number = ends.rank
FROM (SELECT number, row_number() OVER (ORDER BY ended, number) AS rank FROM runs WHERE ended IS NOT NULL) AS ends
WHERE runs.number = ends.number;

-- Its one row outlasts the runs, so that no number is given twice.
CREATE TABLE ends (last_number INTEGER NOT NULL) STRICT;
INSERT INTO ends SELECT count(end_number) FROM runs;

DROP INDEX runs_by_end;
CREATE INDEX runs_by_end ON runs (flow, end_number) WHERE end_number IS NOT NULL;
CREATE INDEX runs_by_needs ON runs (needs, wake_at) WHERE status = 'queued' OR wake_at IS NOT NULL;
CREATE INDEX runs_by_user ON runs (user);
CREATE INDEX runs_by_original ON runs (original) WHERE original IS NOT NULL;
CREATE INDEX runs_by_family ON runs (family) WHERE family IS NOT NULL;

-- What each family has written. `writer` is the id of `run`, which may have been removed since.
CREATE TABLE writes (
    run     INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    family  INTEGER NOT NULL,
    writer  TEXT NOT NULL,
    place   TEXT NOT NULL,
    request TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX writes_by_place ON writes (family, place);
CREATE INDEX writes_by_request ON writes (family, request);

-- Its `claims` when the index last had all of its journal. Only a claim lets a journal grow, so no commit touches this.
ALTER TABLE runs ADD indexed INTEGER NOT NULL DEFAULT -1;
CREATE INDEX runs_to_index ON runs (number) WHERE indexed <> claims;

-- What a list shows of a run, as of the entry `seq`. `search` is a JSON array of its terms.
CREATE TABLE summaries (run INTEGER PRIMARY KEY, seq INTEGER NOT NULL, json TEXT NOT NULL, search TEXT NOT NULL) STRICT;
CREATE TABLE terms (term TEXT NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (term, run)) STRICT, WITHOUT ROWID;

CREATE TABLE gate_summaries (
    rank   TEXT PRIMARY KEY,
    run    INTEGER NOT NULL,
    gate   INTEGER NOT NULL,
    search TEXT NOT NULL,
    json   TEXT NOT NULL
) STRICT;
CREATE INDEX gate_summaries_by_run ON gate_summaries (run);

CREATE TABLE daily_usage (
    day            INTEGER NOT NULL,
    flow           TEXT NOT NULL,
    model          TEXT NOT NULL,
    user           TEXT NOT NULL,
    runs           INTEGER NOT NULL,
    failures       INTEGER NOT NULL,
    model_calls    INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    input_tokens   INTEGER NOT NULL,
    output_tokens  INTEGER NOT NULL,
    nano_usd       INTEGER NOT NULL,
    gates          INTEGER NOT NULL,
    gate_ms        INTEGER NOT NULL,
    PRIMARY KEY (day, flow, model, user)
) STRICT, WITHOUT ROWID;

-- Small values that outlast runs, such as business keys, tokens and memories.
CREATE TABLE items (
    namespace TEXT NOT NULL,
    key       TEXT NOT NULL,
    value     TEXT NOT NULL,
    -- Whose data it is.
    user      TEXT,
    expires   INTEGER,
    PRIMARY KEY (namespace, key)
) STRICT;
CREATE INDEX items_by_user ON items (user) WHERE user IS NOT NULL;
CREATE INDEX items_by_expiry ON items (expires) WHERE expires IS NOT NULL;

-- As `blob_uses`, for the blobs that a conversation refers to.
CREATE TABLE conversation_blobs (
    conversation INTEGER NOT NULL,
    blob         INTEGER NOT NULL,
    PRIMARY KEY (conversation, blob)
) STRICT, WITHOUT ROWID;
CREATE INDEX conversation_blobs_by_blob ON conversation_blobs (blob);
