-- Each change is one statement, most of them a call of a function below. A process that is paused or cut off can so
-- never hold a lock.
--
-- These are no part of a format. To replace them, raise FUNCTIONS_VERSION. Older processes go on calling them, so
-- a function keeps its arguments and its meaning for as long as the format does.

CREATE OR REPLACE FUNCTION announce(news text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_notify(current_schema(), news)
$$;

-- Until the end of the transaction.
CREATE OR REPLACE FUNCTION take_lock(name text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' ' || name, 0))
$$;

CREATE OR REPLACE FUNCTION renew(me text, seconds float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    term interval := make_interval(secs => seconds);
BEGIN
    INSERT INTO uptime SELECT WHERE NOT EXISTS (SELECT FROM uptime) ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM owners WHERE name = me AND expires > clock_timestamp() + term / 2) THEN
        INSERT INTO owners VALUES (me, term, clock_timestamp() + term) ON CONFLICT (name) DO UPDATE SET expires = excluded.expires;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION keep_blobs(of_run bigint, given jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(current_schema() || ' blobs', 0));
    -- A copy that has been damaged is replaced, not shared. `ON CONFLICT DO UPDATE` would lock the sound ones too.
    UPDATE blobs SET json = given ->> hash WHERE hash = ANY (ARRAY(SELECT jsonb_object_keys(given))) AND json <> given ->> hash;
    INSERT INTO blobs SELECT key, value FROM jsonb_each_text(given) ON CONFLICT DO NOTHING;
    INSERT INTO blob_uses SELECT of_run, jsonb_object_keys(given) ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION remove_unused_blobs(hashes text[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM blobs WHERE hash = ANY (hashes) AND NOT EXISTS (SELECT FROM blob_uses WHERE hash = blobs.hash)
        AND NOT EXISTS (SELECT FROM conversation_blobs WHERE hash = blobs.hash)
$$;

-- In the order in which they were started.
CREATE OR REPLACE FUNCTION holders(of_queue text) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT id FROM runs WHERE queue = of_queue AND place = 'holds' ORDER BY number + 0)
$$;

CREATE OR REPLACE FUNCTION create_runs(ids text[], flows text[], needs_of text[], queues text[], times bigint[], entries text[], hashes text[],
    blobs_of text[], users text[], originals text[], for_workers boolean, widths bigint[], secrets text[])
RETURNS SETOF boolean LANGUAGE plpgsql AS $$
DECLARE
    made bigint;
    placed text;
    joined bigint;
BEGIN
    PERFORM take_lock(queue) FROM (SELECT DISTINCT queue COLLATE "C" FROM unnest(queues) queue WHERE queue IS NOT NULL ORDER BY 1) sorted;
    FOR i IN 1..cardinality(ids) LOOP
        joined := NULL;
        IF originals[i] IS NOT NULL THEN
            -- The lock keeps the original, and so the family's writes, from being removed meanwhile.
            SELECT family INTO joined FROM runs WHERE id = originals[i] FOR KEY SHARE;
            IF NOT FOUND THEN
                RETURN NEXT false;
                CONTINUE;
            END IF;
        END IF;
        placed := NULL;
        IF queues[i] IS NOT NULL THEN
            placed := CASE WHEN cardinality(holders(queues[i])) >= widths[i]
                OR EXISTS (SELECT FROM runs WHERE queue = queues[i] AND place = 'behind') THEN 'behind' ELSE 'holds' END;
        END IF;
        INSERT INTO runs (id, flow, needs, status, created, updated, last, queue, place, "user", original, family, width)
        VALUES (ids[i], flows[i], needs_of[i], CASE placed WHEN 'behind' THEN 'waiting' ELSE 'queued' END, times[i], times[i], 1, queues[i], placed,
            users[i], originals[i], joined, widths[i])
        ON CONFLICT (id) DO NOTHING RETURNING number INTO made;
        IF made IS NOT NULL THEN
            INSERT INTO journal VALUES ((made << 32) + 1, times[i], entries[i], hashes[i]);
            IF blobs_of[i] <> '{}' THEN
                PERFORM keep_blobs(made, blobs_of[i]::jsonb);
            END IF;
            IF originals[i] IS NOT NULL THEN
                INSERT INTO blob_uses SELECT made, hash FROM blob_uses WHERE run = (SELECT number FROM runs WHERE id = originals[i])
                ON CONFLICT DO NOTHING;
            END IF;
            IF secrets[i] IS NOT NULL THEN
                INSERT INTO items VALUES ('secrets', ids[i], secrets[i], users[i])
                ON CONFLICT (namespace, key) DO UPDATE SET value = excluded.value, "user" = excluded."user";
            END IF;
        END IF;
        RETURN NEXT made IS NOT NULL;
    END LOOP;
    PERFORM announce('work') WHERE for_workers;
END $$;

-- `outcome` is 'taken', 'recovered', 'held', 'behind', 'ended' or 'missing'.
-- `detail` is the run's needs, or the first holder of its queue.
CREATE OR REPLACE FUNCTION claim(me text, seconds float8, ids text[], revives boolean[])
RETURNS TABLE (outcome text, token bigint, detail text) LANGUAGE plpgsql AS $$
DECLARE
    run runs;
BEGIN
    PERFORM renew(me, seconds);
    FOR i IN 1..cardinality(ids) LOOP
        SELECT * INTO run FROM runs WHERE id = ids[i] FOR UPDATE;
        outcome := CASE WHEN FOUND THEN 'taken' ELSE 'missing' END;
        IF run.owner IS NOT NULL THEN
            outcome := CASE WHEN EXISTS (SELECT FROM live_owners WHERE name = run.owner) THEN 'held' ELSE 'recovered' END;
        ELSIF run.ended IS NOT NULL AND NOT revives[i] THEN
            outcome := 'ended';
        ELSIF run.place = 'behind' THEN
            outcome := 'behind';
            detail := (holders(run.queue))[1];
        ELSIF run.queue IS NOT NULL AND run.ended IS NOT NULL THEN
            -- A run that is revived needs a place in its queue again.
            PERFORM take_lock(run.queue);
            detail := (holders(run.queue))[1];
            outcome := CASE WHEN cardinality(holders(run.queue)) < run.width THEN 'taken' ELSE 'behind' END;
            run.place := 'holds';
        END IF;
        IF outcome IN ('taken', 'recovered') THEN
            UPDATE runs SET status = 'running', owner = me, claims = claims + 1, ended = NULL, end_number = NULL, wake_at = NULL,
                place = run.place
            WHERE number = run.number RETURNING (number << 32) + claims, needs INTO token, detail;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- All of a batch but its records. Returns whether the lease has ended.
CREATE OR REPLACE FUNCTION finish_append(of_run bigint, more jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    line jsonb;
    kept bigint;
    was runs;
    waiting runs;
BEGIN
    IF more ? 'blobs' THEN
        PERFORM keep_blobs(of_run, more -> 'blobs');
    END IF;
    IF more ? 'lines' THEN
        FOR line IN SELECT jsonb_array_elements(more -> 'lines') LOOP
            SELECT number INTO kept FROM conversations WHERE ("user", topic, owner, remote) = (line ->> 0, line ->> 1, line ->> 2, line ->> 3);
            IF NOT FOUND THEN
                INSERT INTO conversations VALUES (DEFAULT, line ->> 0, line ->> 1, line ->> 2, line ->> 3) RETURNING number INTO kept;
            END IF;
            INSERT INTO lines (conversation, json) VALUES (kept, line ->> 4);
            IF line -> 5 <> '[]' THEN
                INSERT INTO conversation_blobs SELECT kept, hash FROM blob_uses
                WHERE run = of_run AND hash = ANY (ARRAY(SELECT jsonb_array_elements_text(line -> 5))) ON CONFLICT DO NOTHING;
            END IF;
        END LOOP;
    END IF;
    IF more ?| '{opened, closed}' THEN
        INSERT INTO gates SELECT of_run, jsonb_array_elements(more -> 'opened')::bigint ON CONFLICT DO NOTHING;
        DELETE FROM gates WHERE run = of_run AND gate = ANY (ARRAY(SELECT jsonb_array_elements(more -> 'closed')::bigint));
        UPDATE runs SET gated = EXISTS (SELECT FROM gates WHERE run = of_run) WHERE number = of_run;
    END IF;
    IF more ? 'taken' THEN
        DELETE FROM inbox WHERE run = of_run AND number = ANY (ARRAY(SELECT jsonb_array_elements(more -> 'taken')::bigint));
    END IF;
    IF NOT more ? 'status' THEN
        RETURN false;
    END IF;

    UPDATE runs SET owner = NULL, status = more ->> 'status', wake_at = (more ->> 'wake_at')::bigint,
        ended = CASE WHEN more ? 'ends' THEN extract(epoch FROM clock_timestamp()) * 1000 END,
        end_number = CASE WHEN more ? 'ends' THEN nextval('ends') END
    WHERE number = of_run AND (more ? 'despite_mail' OR NOT EXISTS (SELECT FROM inbox WHERE run = of_run)) RETURNING * INTO was;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF was.ended IS NOT NULL THEN
        DELETE FROM checkpoints WHERE run = of_run;
        IF was.status <> 'failed' THEN
            DELETE FROM items WHERE namespace = 'secrets' AND key = was.id COLLATE "C";
        END IF;
        IF was.place = 'holds' THEN
            UPDATE runs SET place = NULL WHERE number = of_run;
            LOOP
                SELECT * INTO waiting FROM runs WHERE queue = was.queue AND place = 'behind' ORDER BY queue, place, number LIMIT 1 FOR UPDATE;
                EXIT WHEN NOT FOUND OR cardinality(holders(was.queue)) >= waiting.width;
                UPDATE runs SET place = 'holds', status = 'queued' WHERE number = waiting.number;
            END LOOP;
        END IF;
    END IF;
    IF more ? 'checkpoint' THEN
        INSERT INTO checkpoints VALUES (of_run, more ->> 'checkpoint') ON CONFLICT (run) DO UPDATE SET fold = excluded.fold;
    END IF;
    IF was.status = 'queued' OR was.place IS NOT NULL THEN
        PERFORM announce('work');
    END IF;
    RETURN true;
END $$;

-- The batches of many runs. The first five arrays have an element for each batch, and the rest one for each record.
-- A result is -1 for kept, -2 for released, -3 for fenced, -4 for kept by a run with a family, or else
-- where a journal ends that is not as expected.
CREATE OR REPLACE FUNCTION append(me text, seconds float8, tokens bigint[], afters bigint[], lasts bigint[], updates bigint[], mores text[],
    batches int[], positions bigint[], times bigint[], entries text[], hashes text[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    results bigint[] := array_fill(-1::bigint, ARRAY[cardinality(tokens)]);
    refused int[];
    with_family int[];
    kept int;
    batch record;
BEGIN
    PERFORM renew(me, seconds);
    WITH accepted AS (
        UPDATE runs SET last = given.last, updated = coalesce(given.updated, runs.updated)
        FROM unnest(tokens, afters, lasts, updates) WITH ORDINALITY given (token, after, last, updated, i)
        WHERE number = token >> 32 AND claims = token & 4294967295 AND runs.last = after
            -- As `owner IS NOT NULL`, which would tempt the planner to that index.
            AND coalesce(owner, '') <> ''
        RETURNING i::int, family)
    SELECT ARRAY(SELECT generate_series(1, cardinality(tokens)) EXCEPT SELECT i FROM accepted),
        ARRAY(SELECT i FROM accepted WHERE family IS NOT NULL) INTO refused, with_family;
    FOREACH kept IN ARRAY with_family LOOP
        results[kept] := -4;
    END LOOP;
    INSERT INTO journal SELECT position, time, entry, blobs
    FROM unnest(batches, positions, times, entries, hashes) given (i, position, time, entry, blobs) WHERE i <> ALL (refused);
    -- In one order, as `create_runs` takes them.
    PERFORM take_lock(queue) FROM (
        SELECT DISTINCT queue FROM unnest(tokens, mores) given (token, more) JOIN runs ON number = token >> 32
        WHERE more LIKE '%"ends"%' AND place || '' = 'holds' ORDER BY queue) sorted;
    FOR batch IN SELECT * FROM unnest(tokens, mores) WITH ORDINALITY given (token, more, i) WHERE more IS NOT NULL OR i = ANY (refused) LOOP
        IF batch.i = ANY (refused) THEN
            results[batch.i] := coalesce(
                (SELECT last FROM runs WHERE number = batch.token >> 32 AND claims = batch.token & 4294967295 AND owner IS NOT NULL), -3);
        ELSIF finish_append(batch.token >> 32, batch.more::jsonb) THEN
            results[batch.i] := -2;
        END IF;
    END LOOP;
    RETURN results;
END $$;

-- Null if there is no such run.
CREATE OR REPLACE FUNCTION amend(wanted text, after bigint, times bigint[], entries text[], hashes text[], its_blobs text,
    closed bigint[], its_needs text, wakes boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was runs;
BEGIN
    SELECT * INTO was FROM runs WHERE id = wanted FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF was.last <> after OR EXISTS (SELECT FROM live_owners WHERE name = was.owner COLLATE "default") THEN
        RETURN false;
    END IF;
    INSERT INTO journal SELECT (was.number << 32) + after + i, time, entry, blobs
    FROM unnest(times, entries, hashes) WITH ORDINALITY given (time, entry, blobs, i);
    PERFORM keep_blobs(was.number, its_blobs::jsonb);
    DELETE FROM gates WHERE run = was.number AND gate = ANY (closed);
    IF wakes AND was.status = 'waiting' AND was.place IS DISTINCT FROM 'behind' THEN
        was.status := 'queued';
        was.wake_at := NULL;
        PERFORM announce('work');
    END IF;
    UPDATE runs SET last = after + cardinality(entries), updated = coalesce(times[cardinality(times)], updated), needs = its_needs,
        claims = claims + 1, status = was.status, wake_at = was.wake_at, gated = EXISTS (SELECT FROM gates WHERE run = was.number)
    WHERE number = was.number;
    RETURN true;
END $$;

-- Returns 'accepted', 'closed', 'ended' or 'missing'.
CREATE OR REPLACE FUNCTION post(wanted text, letter text, decides bigint, cancels boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    was runs;
BEGIN
    SELECT * INTO was FROM runs WHERE id = wanted FOR UPDATE;
    IF NOT FOUND THEN
        RETURN 'missing';
    ELSIF was.ended IS NOT NULL THEN
        RETURN 'ended';
    END IF;
    DELETE FROM gates WHERE run = was.number AND (cancels OR gate = decides);
    IF decides IS NOT NULL AND NOT FOUND THEN
        RETURN 'closed';
    END IF;
    INSERT INTO inbox (run, mail) VALUES (was.number, letter);
    IF was.status = 'waiting' AND (cancels OR was.place IS DISTINCT FROM 'behind') THEN
        was.status := 'queued';
        was.wake_at := NULL;
        was.place := nullif(was.place, 'behind');
    END IF;
    UPDATE runs SET status = was.status, wake_at = was.wake_at, place = was.place, gated = EXISTS (SELECT FROM gates WHERE run = was.number)
    WHERE number = was.number;
    PERFORM announce(CASE WHEN was.owner IS NULL THEN 'work' ELSE 'mail' END);
    RETURN 'accepted';
END $$;

-- Null if there is no such run.
CREATE OR REPLACE FUNCTION remove(wanted text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    was runs;
    hashes text[];
BEGIN
    SELECT * INTO was FROM runs WHERE id = wanted FOR UPDATE;
    IF was.ended IS NULL THEN
        RETURN CASE WHEN FOUND THEN false END;
    END IF;
    DELETE FROM journal WHERE position BETWEEN was.number << 32 AND (was.number << 32) + 4294967295;
    DELETE FROM gates WHERE run = was.number;
    DELETE FROM cache WHERE run = was.number;
    DELETE FROM checkpoints WHERE run = was.number;
    DELETE FROM inbox WHERE run = was.number;
    DELETE FROM terms WHERE run = was.number
        AND term = ANY (ARRAY(SELECT json_array_elements_text(search::json) FROM summaries WHERE run = was.number));
    DELETE FROM summaries WHERE run = was.number;
    DELETE FROM gate_summaries WHERE run = was.number;
    DELETE FROM items WHERE namespace = 'secrets' AND key = was.id COLLATE "C";
    DELETE FROM runs WHERE number = was.number;
    IF was.family IS NOT NULL THEN
        PERFORM take_lock('family ' || was.family);
        DELETE FROM writes WHERE family = was.family AND NOT EXISTS (SELECT FROM runs WHERE family = was.family);
    END IF;
    hashes := ARRAY(SELECT hash FROM blob_uses WHERE run = was.number);
    IF hashes <> '{}' THEN
        -- No append may come to rely on a blob between this look at its uses and its removal.
        PERFORM take_lock('blobs');
        DELETE FROM blob_uses WHERE run = was.number;
        PERFORM remove_unused_blobs(hashes);
    END IF;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION delete_conversation(of_topic text, key text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    gone bigint;
    hashes text[];
BEGIN
    PERFORM take_lock(of_topic);
    IF EXISTS (SELECT FROM runs WHERE queue = of_topic AND place = 'holds') THEN
        RETURN false;
    END IF;
    DELETE FROM conversations WHERE ("user", topic, owner, remote) = (key[1], key[2], key[3], key[4]) RETURNING number INTO gone;
    DELETE FROM lines WHERE conversation = gone;
    hashes := ARRAY(SELECT hash FROM conversation_blobs WHERE conversation = gone);
    IF hashes <> '{}' THEN
        PERFORM take_lock('blobs');
        DELETE FROM conversation_blobs WHERE conversation = gone;
        PERFORM remove_unused_blobs(hashes);
    END IF;
    RETURN true;
END $$;

-- Null if the amount is added, and otherwise the count as it stands.
CREATE OR REPLACE FUNCTION tally(wanted text, amount bigint, most bigint, moment bigint, until bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    counted bigint;
BEGIN
    PERFORM take_lock(wanted);
    DELETE FROM tallies WHERE key IN (SELECT key FROM tallies WHERE expires <= moment FOR UPDATE SKIP LOCKED);
    counted := coalesce((SELECT count FROM tallies WHERE key = wanted AND expires > moment), 0);
    IF counted::numeric + amount > most THEN
        RETURN counted;
    END IF;
    INSERT INTO tallies VALUES (wanted, least(counted::numeric + amount, 9223372036854775807), until)
    ON CONFLICT (key) DO UPDATE SET count = excluded.count, expires = excluded.expires;
    RETURN NULL;
END $$;

-- A share that is larger than the whole limit goes alone.
CREATE OR REPLACE FUNCTION take_share(me text, seconds float8, wanted text, share text, amount bigint, most bigint, lasts float8)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM renew(me, seconds);
    PERFORM take_lock(wanted);
    DELETE FROM shares WHERE key = wanted AND (id = share OR coalesce(expires <= clock_timestamp(), owner NOT IN (SELECT name FROM live_owners)));
    IF (SELECT sum(weight) FROM shares WHERE key = wanted) + amount > most THEN
        RETURN false;
    END IF;
    INSERT INTO shares VALUES (wanted, share, me, amount, clock_timestamp() + make_interval(secs => lasts));
    RETURN true;
END $$;

-- Another run of the family that has made such a write, beyond those that `of_run` has reused.
CREATE OR REPLACE FUNCTION other_writer(of_run text, its_place text, its_request text, same_place bigint, same_request bigint)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT writer FROM writes WHERE family = runs.family AND writes.place = its_place AND run <> runs.number
            ORDER BY run + 0, seq LIMIT 1 OFFSET same_place),
        (SELECT writer FROM writes WHERE family = runs.family AND request = its_request AND run <> runs.number
            ORDER BY run + 0, seq LIMIT 1 OFFSET same_request))
    FROM runs WHERE id = of_run
$$;

CREATE OR REPLACE FUNCTION add_writes(of_run text, seqs bigint[], places text[], requests text[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO writes SELECT number, given.seq, family, id, given.place, given.request
    FROM runs, unnest(seqs, places, requests) given (seq, place, request) WHERE id = of_run AND family + 0 IS NOT NULL
    ON CONFLICT DO NOTHING
$$;

CREATE OR REPLACE FUNCTION claim_write(of_run text, its_place text, its_request text, same_place bigint, same_request bigint, its_seq bigint)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    other text;
BEGIN
    PERFORM take_lock('family ' || family) FROM runs WHERE id = of_run;
    IF EXISTS (SELECT FROM writes WHERE run = (SELECT number FROM runs WHERE id = of_run) AND seq = its_seq) THEN
        RETURN NULL;
    END IF;
    other := other_writer(of_run, its_place, its_request, same_place, same_request);
    IF other IS NULL THEN
        PERFORM add_writes(of_run, ARRAY[its_seq], ARRAY[its_place], ARRAY[its_request]);
    END IF;
    RETURN other;
END $$;

CREATE OR REPLACE FUNCTION add_usage(more daily_usage) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO daily_usage AS had SELECT (more).* ON CONFLICT (day, flow, model, "user") DO UPDATE SET
        runs = had.runs + excluded.runs,
        failures = had.failures + excluded.failures,
        model_calls = had.model_calls + excluded.model_calls,
        unpriced_calls = had.unpriced_calls + excluded.unpriced_calls,
        input_tokens = had.input_tokens + excluded.input_tokens,
        output_tokens = had.output_tokens + excluded.output_tokens,
        nano_usd = had.nano_usd + excluded.nano_usd,
        gates = had.gates + excluded.gates,
        gate_ms = had.gate_ms + excluded.gate_ms;
END $$;

CREATE OR REPLACE FUNCTION update_index(updates jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given record;
BEGIN
    PERFORM take_lock('index');
    FOR given IN SELECT * FROM jsonb_to_recordset(updates)
        AS each_update (run bigint, "from" bigint, seq bigint, last_seq bigint, json text, terms jsonb, gates jsonb, usage jsonb)
    LOOP
        -- The lock keeps a removal out. It waits for no run, and so can never deadlock with a batch of appends.
        PERFORM FROM runs WHERE number = given.run FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND OR coalesce((SELECT seq FROM summaries WHERE run = given.run), 0) <> given."from";
        IF given."from" = 0 THEN
            DELETE FROM summaries WHERE run = given.run;
            INSERT INTO summaries VALUES (given.run, given.seq, given.json, given.terms::text);
            INSERT INTO terms SELECT jsonb_array_elements_text(given.terms), given.run ON CONFLICT DO NOTHING;
        ELSE
            UPDATE summaries SET seq = given.seq, json = given.json WHERE run = given.run;
        END IF;
        DELETE FROM gate_summaries WHERE run = given.run;
        INSERT INTO gate_summaries SELECT rank, given.run, ltrim(gate, 'g')::bigint, terms::text, json
            FROM jsonb_to_recordset(given.gates) AS each_gate (rank text, gate text, terms jsonb, json text);
        PERFORM add_usage(more) FROM jsonb_populate_recordset(NULL::daily_usage, given.usage) more;
        UPDATE runs SET indexed = claims WHERE number = given.run AND last = given.last_seq AND owner IS NULL;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION forget_usage(who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    theirs daily_usage;
BEGIN
    PERFORM take_lock('index');
    FOR theirs IN DELETE FROM daily_usage WHERE "user" = who COLLATE "C" RETURNING * LOOP
        theirs."user" := '';
        PERFORM add_usage(theirs);
    END LOOP;
END $$;
