-- From here on the functions are in a script of their own, with its version in this table.
DROP FUNCTION announce, take_lock, renew, keep_blobs, create_runs, claim, claim_due,
    finish_append, append, post, remove, delete_conversation, tally, take_share;
CREATE TABLE stepkeep_functions (version int NOT NULL);
INSERT INTO stepkeep_functions VALUES (0);

-- A topic is a queue of width one.
ALTER TABLE runs RENAME COLUMN topic TO queue;
ALTER TABLE runs
    -- How many runs may hold its queue at a time.
    ADD width int NOT NULL DEFAULT 1,
    ADD "user" text COLLATE "C" NOT NULL DEFAULT '',
    -- The id of the run that it is a fork of.
    ADD original text COLLATE "C",
    -- Equal for a run, its forks and theirs. A run that has nothing to do with a fork has none.
    ADD family bigint,
    -- The order in which runs ended.
    ADD end_number bigint;

DROP INDEX runs_by_end;
UPDATE runs SET end_number = ends.rank
FROM (SELECT number, row_number() OVER (ORDER BY ended, number) AS rank FROM runs WHERE ended IS NOT NULL) ends
WHERE runs.number = ends.number;
CREATE SEQUENCE ends;
SELECT setval('ends', max(end_number)) FROM runs;

CREATE INDEX runs_by_end ON runs (flow, end_number) WHERE end_number IS NOT NULL;
CREATE INDEX runs_by_needs ON runs (needs, coalesce(wake_at, -1), number) WHERE status = 'queued' OR wake_at IS NOT NULL;
CREATE INDEX runs_by_user ON runs ("user", number);
CREATE INDEX runs_by_original ON runs (original, number) WHERE original IS NOT NULL;
CREATE INDEX runs_by_family ON runs (family) WHERE family IS NOT NULL;

-- What each family has written. `writer` is the id of `run`, which may have been removed since.
CREATE TABLE writes (
    run     bigint,
    seq     bigint,
    family  bigint NOT NULL,
    writer  text NOT NULL,
    place   text NOT NULL,
    request text NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE INDEX writes_by_place ON writes (family, place);
CREATE INDEX writes_by_request ON writes (family, request);

-- Its `claims` when the index last had all of its journal. Only a claim lets a journal grow, so no commit touches this.
ALTER TABLE runs ADD indexed bigint NOT NULL DEFAULT -1;
CREATE INDEX runs_to_index ON runs (number) WHERE indexed <> claims;

-- What a list shows of a run, as of the entry `seq`. `search` is a JSON array of its terms.
CREATE TABLE summaries (run bigint PRIMARY KEY, seq bigint NOT NULL, json text NOT NULL, search text NOT NULL);
CREATE TABLE terms (term text COLLATE "C", run bigint, PRIMARY KEY (term, run));

CREATE TABLE gate_summaries (
    rank   text COLLATE "C" PRIMARY KEY,
    run    bigint NOT NULL,
    gate   bigint NOT NULL,
    search text NOT NULL,
    json   text NOT NULL
);
CREATE INDEX gate_summaries_by_run ON gate_summaries (run);

CREATE TABLE daily_usage (
    day            bigint,
    flow           text COLLATE "C",
    model          text COLLATE "C",
    "user"         text COLLATE "C",
    runs           bigint NOT NULL,
    failures       bigint NOT NULL,
    model_calls    bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    input_tokens   bigint NOT NULL,
    output_tokens  bigint NOT NULL,
    nano_usd       bigint NOT NULL,
    gates          bigint NOT NULL,
    gate_ms        bigint NOT NULL,
    PRIMARY KEY (day, flow, model, "user")
);

-- Small values that outlast runs, such as business keys, tokens and memories.
CREATE TABLE items (
    namespace text COLLATE "C",
    key       text COLLATE "C",
    value     text NOT NULL,
    -- Whose data it is.
    "user"    text COLLATE "C",
    expires   bigint,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX items_by_user ON items ("user") WHERE "user" IS NOT NULL;
CREATE INDEX items_by_expiry ON items (expires) WHERE expires IS NOT NULL;

-- As `blob_uses`, for the blobs that a conversation refers to.
CREATE TABLE conversation_blobs (conversation bigint, hash text COLLATE "C", PRIMARY KEY (conversation, hash));
CREATE INDEX conversation_blobs_by_hash ON conversation_blobs (hash);
