--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: stepkeep; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA stepkeep;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: daily_usage; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.daily_usage (
    day bigint NOT NULL,
    flow text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    "user" text NOT NULL COLLATE pg_catalog."C",
    runs bigint NOT NULL,
    failures bigint NOT NULL,
    model_calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    nano_usd bigint NOT NULL,
    gates bigint NOT NULL,
    gate_ms bigint NOT NULL
);


--
-- Name: add_usage(stepkeep.daily_usage); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.add_usage(more stepkeep.daily_usage) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: add_writes(text, bigint[], text[], text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.add_writes(of_run text, seqs bigint[], places text[], requests text[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO writes SELECT number, given.seq, family, id, given.place, given.request
    FROM runs, unnest(seqs, places, requests) given (seq, place, request) WHERE id = of_run AND family + 0 IS NOT NULL
    ON CONFLICT DO NOTHING
$$;


--
-- Name: amend(text, bigint, bigint[], text[], text[], text, bigint[], text, boolean); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.amend(wanted text, after bigint, times bigint[], entries text[], hashes text[], its_blobs text, closed bigint[], its_needs text, wakes boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: announce(text); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.announce(news text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_notify(current_schema(), news)
$$;


--
-- Name: append(text, double precision, bigint[], bigint[], bigint[], bigint[], text[], integer[], bigint[], bigint[], text[], text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.append(me text, seconds double precision, tokens bigint[], afters bigint[], lasts bigint[], updates bigint[], mores text[], batches integer[], positions bigint[], times bigint[], entries text[], hashes text[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: claim(text, double precision, text[], boolean[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.claim(me text, seconds double precision, ids text[], revives boolean[]) RETURNS TABLE(outcome text, token bigint, detail text)
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: claim_write(text, text, text, bigint, bigint, bigint); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.claim_write(of_run text, its_place text, its_request text, same_place bigint, same_request bigint, its_seq bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: create_runs(text[], text[], text[], text[], bigint[], text[], text[], text[], text[], text[], boolean); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.create_runs(ids text[], flows text[], needs_of text[], topics text[], times bigint[], entries text[], hashes text[], blobs_of text[], users text[], originals text[], for_workers boolean) RETURNS SETOF boolean
    LANGUAGE sql
    AS $$
    SELECT create_runs(ids, flows, needs_of, topics, times, entries, hashes, blobs_of, users, originals, for_workers,
        array_fill(1::bigint, ARRAY[cardinality(ids)]), NULL)
$$;


--
-- Name: create_runs(text[], text[], text[], text[], bigint[], text[], text[], text[], text[], text[], boolean, bigint[], text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.create_runs(ids text[], flows text[], needs_of text[], queues text[], times bigint[], entries text[], hashes text[], blobs_of text[], users text[], originals text[], for_workers boolean, widths bigint[], secrets text[]) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: delete_conversation(text, text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.delete_conversation(of_topic text, key text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: finish_append(bigint, jsonb); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.finish_append(of_run bigint, more jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: forget_usage(text); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.forget_usage(who text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    theirs daily_usage;
BEGIN
    PERFORM take_lock('index');
    FOR theirs IN DELETE FROM daily_usage WHERE "user" = who COLLATE "C" RETURNING * LOOP
        theirs."user" := '';
        PERFORM add_usage(theirs);
    END LOOP;
END $$;


--
-- Name: holders(text); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.holders(of_queue text) RETURNS text[]
    LANGUAGE sql
    AS $$
    SELECT ARRAY(SELECT id FROM runs WHERE queue = of_queue AND place = 'holds' ORDER BY number + 0)
$$;


--
-- Name: keep_blobs(bigint, jsonb); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.keep_blobs(of_run bigint, given jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(current_schema() || ' blobs', 0));
    INSERT INTO blobs SELECT key, value FROM jsonb_each_text(given) ON CONFLICT DO NOTHING;
    INSERT INTO blob_uses SELECT of_run, jsonb_object_keys(given) ON CONFLICT DO NOTHING;
END $$;


--
-- Name: other_writer(text, text, text, bigint, bigint); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.other_writer(of_run text, its_place text, its_request text, same_place bigint, same_request bigint) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        (SELECT writer FROM writes WHERE family = runs.family AND writes.place = its_place AND run <> runs.number
            ORDER BY run + 0, seq LIMIT 1 OFFSET same_place),
        (SELECT writer FROM writes WHERE family = runs.family AND request = its_request AND run <> runs.number
            ORDER BY run + 0, seq LIMIT 1 OFFSET same_request))
    FROM runs WHERE id = of_run
$$;


--
-- Name: post(text, text, bigint, boolean); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.post(wanted text, letter text, decides bigint, cancels boolean) RETURNS text
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: remove(text); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.remove(wanted text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: remove_unused_blobs(text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.remove_unused_blobs(hashes text[]) RETURNS void
    LANGUAGE sql
    AS $$
    DELETE FROM blobs WHERE hash = ANY (hashes) AND NOT EXISTS (SELECT FROM blob_uses WHERE hash = blobs.hash)
        AND NOT EXISTS (SELECT FROM conversation_blobs WHERE hash = blobs.hash)
$$;


--
-- Name: renew(text, double precision); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.renew(me text, seconds double precision) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    term interval := make_interval(secs => seconds);
BEGIN
    INSERT INTO uptime SELECT WHERE NOT EXISTS (SELECT FROM uptime) ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM owners WHERE name = me AND expires > clock_timestamp() + term / 2) THEN
        INSERT INTO owners VALUES (me, term, clock_timestamp() + term) ON CONFLICT (name) DO UPDATE SET expires = excluded.expires;
    END IF;
END $$;


--
-- Name: take_lock(text); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.take_lock(name text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' ' || name, 0))
$$;


--
-- Name: take_share(text, double precision, text, text, bigint, bigint, double precision); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.take_share(me text, seconds double precision, wanted text, share text, amount bigint, most bigint, lasts double precision) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: tally(text, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.tally(wanted text, amount bigint, most bigint, moment bigint, until bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: update_index(jsonb); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.update_index(updates jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: blob_uses; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.blob_uses (
    run bigint NOT NULL,
    hash text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: blobs; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.blobs (
    hash text NOT NULL COLLATE pg_catalog."C",
    json text NOT NULL
);


--
-- Name: cache; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.cache (
    key text NOT NULL,
    run bigint NOT NULL,
    made bigint NOT NULL,
    expires bigint NOT NULL,
    json text NOT NULL
);


--
-- Name: calls; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE UNLOGGED TABLE stepkeep.calls (
    id text NOT NULL,
    pool text NOT NULL,
    asked timestamp with time zone DEFAULT now() NOT NULL,
    caller text NOT NULL,
    request text NOT NULL,
    node text,
    tries integer DEFAULT 0 NOT NULL,
    result text
);


--
-- Name: checkpoints; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.checkpoints (
    run bigint NOT NULL,
    fold text NOT NULL
);


--
-- Name: conversation_blobs; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.conversation_blobs (
    conversation bigint NOT NULL,
    hash text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: conversations; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.conversations (
    number bigint NOT NULL,
    "user" text NOT NULL,
    topic text NOT NULL,
    owner text NOT NULL,
    remote text NOT NULL
);


--
-- Name: conversations_number_seq; Type: SEQUENCE; Schema: stepkeep; Owner: -
--

ALTER TABLE stepkeep.conversations ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME stepkeep.conversations_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: ends; Type: SEQUENCE; Schema: stepkeep; Owner: -
--

CREATE SEQUENCE stepkeep.ends
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: gate_summaries; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.gate_summaries (
    rank text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL,
    gate bigint NOT NULL,
    search text NOT NULL,
    json text NOT NULL
);


--
-- Name: gates; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.gates (
    run bigint NOT NULL,
    gate bigint NOT NULL
);


--
-- Name: inbox; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.inbox (
    run bigint NOT NULL,
    number bigint NOT NULL,
    mail text NOT NULL
);


--
-- Name: inbox_number_seq; Type: SEQUENCE; Schema: stepkeep; Owner: -
--

ALTER TABLE stepkeep.inbox ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME stepkeep.inbox_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: items; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.items (
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    "user" text COLLATE pg_catalog."C",
    expires bigint
);


--
-- Name: journal; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.journal (
    "position" bigint NOT NULL,
    "time" bigint NOT NULL,
    entry text NOT NULL,
    blobs text
);


--
-- Name: lines; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.lines (
    conversation bigint NOT NULL,
    number bigint NOT NULL,
    json text NOT NULL
);


--
-- Name: lines_number_seq; Type: SEQUENCE; Schema: stepkeep; Owner: -
--

ALTER TABLE stepkeep.lines ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME stepkeep.lines_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: owners; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.owners (
    name text NOT NULL,
    lease interval NOT NULL,
    expires timestamp with time zone NOT NULL,
    serves text[] DEFAULT '{}'::text[] NOT NULL
);


--
-- Name: uptime; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE UNLOGGED TABLE stepkeep.uptime (
    only_row boolean DEFAULT true NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: live_owners; Type: VIEW; Schema: stepkeep; Owner: -
--

CREATE VIEW stepkeep.live_owners AS
 SELECT owners.name,
    owners.lease,
    owners.expires,
    owners.serves
   FROM stepkeep.owners
  WHERE (GREATEST(owners.expires, (GREATEST(pg_postmaster_start_time(), COALESCE(( SELECT uptime.since
           FROM stepkeep.uptime), now())) + owners.lease)) > now());


--
-- Name: marks; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.marks (
    key text NOT NULL,
    value text NOT NULL
);


--
-- Name: runs; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.runs (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    flow text NOT NULL COLLATE pg_catalog."C",
    needs text NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    updated bigint NOT NULL,
    ended bigint,
    wake_at bigint,
    owner text COLLATE pg_catalog."C",
    claims bigint DEFAULT 0 NOT NULL,
    last bigint NOT NULL,
    gated boolean DEFAULT false NOT NULL,
    queue text COLLATE pg_catalog."C",
    place text COLLATE pg_catalog."C",
    width integer DEFAULT 1 NOT NULL,
    "user" text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    original text COLLATE pg_catalog."C",
    family bigint,
    end_number bigint,
    indexed bigint DEFAULT '-1'::integer NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='20000');


--
-- Name: runs_number_seq; Type: SEQUENCE; Schema: stepkeep; Owner: -
--

ALTER TABLE stepkeep.runs ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME stepkeep.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: shares; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE UNLOGGED TABLE stepkeep.shares (
    key text NOT NULL,
    id text NOT NULL,
    owner text NOT NULL,
    weight bigint NOT NULL,
    expires timestamp with time zone
);


--
-- Name: stepkeep_formats; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.stepkeep_formats (
    format integer NOT NULL
);


--
-- Name: stepkeep_functions; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.stepkeep_functions (
    version integer NOT NULL
);


--
-- Name: summaries; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.summaries (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    json text NOT NULL,
    search text NOT NULL
);


--
-- Name: tallies; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.tallies (
    key text NOT NULL,
    count bigint NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: terms; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.terms (
    term text NOT NULL COLLATE pg_catalog."C",
    run bigint NOT NULL
);


--
-- Name: writes; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.writes (
    run bigint NOT NULL,
    seq bigint NOT NULL,
    family bigint NOT NULL,
    writer text NOT NULL,
    place text NOT NULL,
    request text NOT NULL
);


--
-- Data for Name: blob_uses; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: blobs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: cache; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: calls; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: checkpoints; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.checkpoints VALUES (13, '0.1.0+10 17f9c57a62726ce92fe96fe44c196efe024b71b61b3269c6b28177f562e57a46 {"start":{"version":3,"id":"checkpoint","flow":"long","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"f9946701c07cc393434d3a61fc3c1673","state":{},"graph":[{"name":"count","start":true,"routes":[{"when":"visits.count < 150","to":{"goto":["count"]}},{"to":{"goto":["ask"]}}],"writes":["log"]},{"name":"ask","action":"ask"}],"definition":{"file":"/tmp/tmpgafxs1fc/long.yaml","texts":{"/tmp/tmpgafxs1fc/long.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps:\n    count:\n      start: true\n      append: {log: \"{{ visits.count }}\"}\n      route: [{if: visits.count < 150, goto: count}, {goto: ask}]\n    ask: {ask: Go on?}\n  output: \"{{ state.log | length }}\"\n"},"edition":"2"},"started_by":["root"]},"seq":304,"updated":"2026-12-31T10:17:28.971Z","ended":null,"scopes":{"0":{"graph":[{"name":"count","start":true,"routes":[{"when":"visits.count < 150","to":{"goto":["count"]}},{"to":{"goto":["ask"]}}],"writes":["log"]},{"name":"ask","action":"ask"}],"view":{"input":{},"state":{"log":{"List":[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,95,96,97,98,99,100,101,102,103,104,105,106,107,108,109,110,111,112,113,114,115,116,117,118,119,120,121,122,123,124,125,126,127,128,129,130,131,132,133,134,135,136,137,138,139,140,141,142,143,144,145,146,147,148,149]}},"steps":{"count":[150,null]}},"path":"","parent":null,"accounts":[],"ending":null,"visits":{"151":1},"begun":{"ask":1,"count":150},"due":[],"rounds":{},"patched":{"log":[301,"count"]},"last_output":null,"undoables":[],"is_undone":false,"shaped_at":0}},"ready":[],"visits":{"0":{"scope":0,"step":"","began":"2026-12-31T10:17:27.771Z","view":{"input":{},"state":{},"steps":{}},"last":null,"failed":[],"lineage":{"diverged":false,"after_fork_point":false,"lost":[]},"effects":{},"retries":{},"ordinals":[],"withdrawn":false,"failure":null,"stopped":[],"seq":0,"number":0,"began_as":null,"restarts":{},"superseded":[],"recorded":null},"151":{"scope":0,"step":"ask","began":"2026-12-31T10:17:28.962Z","view":{"input":{},"state":{"log":{"List":[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,95,96,97,98,99,100,101,102,103,104,105,106,107,108,109,110,111,112,113,114,115,116,117,118,119,120,121,122,123,124,125,126,127,128,129,130,131,132,133,134,135,136,137,138,139,140,141,142,143,144,145,146,147,148,149]}},"steps":{"count":[150,null]}},"last":null,"failed":[],"lineage":{"diverged":false,"after_fork_point":false,"lost":[]},"effects":{"try/ask":{"purpose":{"kind":"question","hash":"2fef93a5b050b9eeefb604cfe26e224f"},"request":{"prompt":"Go on?","schema":null},"rewritten":false,"requested":"2026-12-31T10:17:28.971Z","seq":303,"progress":"Requested","ended":null,"follows_failure":false,"failures":0,"tries":0,"delayed":null,"lost_answer":false,"may_repeat":false,"gate":"g1","decision":null,"decided_at":"2026-12-31T10:17:28.971Z","decided_by":[],"approvers":null,"approved_by":[],"child":null,"decided":false,"wrote":false,"writes":0,"undos":0,"is_taken":false,"took_signal":false,"sent":"2026-12-31T10:17:28.971Z","worked":[],"recorded":null,"reserved":null}},"retries":{},"ordinals":[151],"withdrawn":false,"failure":null,"stopped":[],"seq":302,"number":1,"began_as":null,"restarts":{},"superseded":[],"recorded":null}},"gates":{"g1":{"id":"g1","step":"ask","kind":"question","prompt":"Go on?","effect":{"visit":151,"key":"try/ask"}}},"gates_opened":{"g1":"2026-12-31T10:17:28.971Z"},"votes":{},"decisions":[],"inheritances":{},"unanswered":{},"signals":{},"deliveries":[],"unread_steering":[],"accounts":{"":{"visits":151,"model_calls":0,"spent":{},"reserved":{},"grants":{},"gate":null}},"tool_calls":0,"usage":null,"warnings":[],"lines":{"conversations":[],"digests":[]},"crashes":0,"revivals":0,"counts_work":false,"last_visit":151,"last_scope":0,"last_gate":1,"unmatched":{"visits":{},"effects":{}},"reused_writes":{},"undos":{"due":[],"undone":[],"has_any":false,"are_waived":false},"upgraded":0,"child_renames":{}}');


--
-- Data for Name: conversation_blobs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: conversations; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.conversations VALUES (1, 'user', 't', 'team.desk', 'user');
INSERT INTO stepkeep.conversations VALUES (2, 'user', 't', 'team.desk', 'team.clerk');
INSERT INTO stepkeep.conversations VALUES (3, 'user', 't', 'team.clerk', 'team.desk');


--
-- Data for Name: daily_usage; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: gate_summaries; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: gates; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.gates VALUES (3, 1);
INSERT INTO stepkeep.gates VALUES (4, 1);
INSERT INTO stepkeep.gates VALUES (5, 1);
INSERT INTO stepkeep.gates VALUES (6, 1);
INSERT INTO stepkeep.gates VALUES (8, 1);
INSERT INTO stepkeep.gates VALUES (9, 1);
INSERT INTO stepkeep.gates VALUES (9, 2);
INSERT INTO stepkeep.gates VALUES (10, 1);
INSERT INTO stepkeep.gates VALUES (12, 1);
INSERT INTO stepkeep.gates VALUES (13, 1);
INSERT INTO stepkeep.gates VALUES (15, 1);


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.inbox VALUES (11, 1, '{"by":"root","at":"2026-12-31T10:17:29.139Z","request":"decide","gate":"g1","decision":"answer","value":9,"crc":"546ddbd3"}');


--
-- Data for Name: items; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: journal; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.journal VALUES (4294967297, 1798712244684, '{"type":"run_started","version":3,"id":"failed","flow":"clerk","input":{"message":"hello"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"ef4fe48dc419ed4dbffcdf19a27a1f87","state":null,"graph":[{"name":"clerk","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/clerk.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n"},"edition":"2"},"started_by":["root"],"crc":"3a0384bd"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967298, 1798712244735, '{"type":"visit_started","visit":1,"step":"clerk","crc":"58f2fbba"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967299, 1798712244736, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"028dfdb8c400d29cbe10613947a83270","request":{"system":"clerk","messages":[{"role":"user","text":"hello"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"51c54b3c"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967300, 1798712244736, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":545},"crc":"e30136cb"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967301, 1798712244770, '{"type":"effect_failed","visit":1,"key":"model.1","error":{"kind":"model","message":"HTTP 400: no","status":400},"crc":"a43dd226"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967302, 1798712244770, '{"type":"visit_failed","visit":1,"error":{"kind":"model","message":"HTTP 400: no","step":"clerk","status":400,"causes":["model.1"]},"crc":"795a0aad"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967303, 1798712244775, '{"type":"run_failed","error":{"kind":"model","message":"HTTP 400: no","step":"clerk","status":400,"causes":["model.1"]},"crc":"ce18c0c5"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934593, 1798712244923, '{"type":"run_started","version":3,"id":"completed","flow":"team","input":{"message":"hello"},"settings":{"mode":"ask","default_model":"openai:m","topic":"t","edition":"2"},"nonce":"50915162b98709cde903958c96adb9a8","state":null,"graph":[{"name":"inbox","start":true,"routes":[{"to":{"goto":["desk"]}}]},{"name":"desk","action":"agent","talks_to":["clerk"],"stream":true},{"name":"clerk","action":"agent","stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/team.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n","/tmp/tmpgafxs1fc/team.yaml":"apiVersion: stepkeep/v1\nkind: Team\nspec:\n  roles: {desk: {role: desk, talks_to: [clerk]}, clerk: {file: clerk.yaml}}\n"},"edition":"2"},"started_by":["root"],"crc":"11f7230d"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934594, 1798712244981, '{"type":"visit_started","visit":1,"step":"inbox","crc":"6b6fc2b4"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934595, 1798712244982, '{"type":"visit_finished","visit":1,"output":"desk","next":{"goto":["desk"]},"crc":"1e72320c"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934596, 1798712244982, '{"type":"visit_started","visit":2,"step":"desk","crc":"c723ad34"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934597, 1798712245043, '{"type":"effect_requested","visit":2,"key":"history","kind":"history","name":"history","hash":"1912f518b688864d202884cf6f469945","request":null,"crc":"17a5e4a1"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934598, 1798712245044, '{"type":"effect_finished","visit":2,"key":"history","output":{"stored_lines":0,"last_turn":null,"own_lines":0,"under_way":[],"digest":"5e0712cdc961e54aa73886cb9834dee5","turns":0,"cut":0,"outside":0},"crc":"5aef734b"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934599, 1798712245044, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"heard","text":"hello"},"crc":"cb0f6375"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934600, 1798712245044, '{"type":"effect_requested","visit":2,"key":"model.1","kind":"model","name":"openai:m","hash":"1784f6de2e75cb06554ba584a00a4baa","request":{"system":"desk","messages":[{"role":"user","text":"hello"}],"tools":[{"name":"send_message","description":"Sends a message, and returns the reply. You can write to:\n- clerk","parameters":{"type":"object","required":["to","message"],"properties":{"to":{"type":"string","description":"One of: clerk"},"message":{"type":"string"}}}}]},"crc":"9b772efe"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934601, 1798712245044, '{"type":"effect_started","visit":2,"key":"model.1","reserved":{"tokens":592},"crc":"6dac2852"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934602, 1798712245058, '{"type":"effect_finished","visit":2,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"hello\"}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"dc9716d0"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934603, 1798712245059, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"hello\"}"}]}},"crc":"03d5ae7a"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934604, 1798712245059, '{"type":"line_added","owner":"team.desk","remote":"team.clerk","visit":2,"part":"tool.1.0/","line":{"type":"sent","text":"hello"},"crc":"2a64dbc5"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934605, 1798712245059, '{"type":"effect_requested","visit":2,"key":"tool.1.0/message","kind":"child","name":"team.clerk","hash":"36ad720f844031b5abd13041852c27a2","request":{"message":"hello"},"crc":"4af27c1a"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934606, 1798712245059, '{"type":"child_started","scope":1,"visit":2,"key":"tool.1.0/message","state":null,"graph":[{"name":"team.clerk","action":"agent","start":true,"stream":true}],"crc":"c3c4c6a7"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934607, 1798712245059, '{"type":"visit_started","visit":3,"scope":1,"step":"team.clerk","crc":"d8afb6e2"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934608, 1798712245072, '{"type":"effect_requested","visit":3,"key":"history","kind":"history","name":"history","hash":"1912f518b688864d202884cf6f469945","request":null,"crc":"d1ef2419"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934609, 1798712245072, '{"type":"effect_finished","visit":3,"key":"history","output":{"stored_lines":0,"last_turn":null,"own_lines":0,"under_way":[],"digest":"5e0712cdc961e54aa73886cb9834dee5","turns":0,"cut":0,"outside":0},"crc":"4bf7ed77"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934610, 1798712245072, '{"type":"line_added","owner":"team.clerk","remote":"team.desk","visit":3,"part":"","line":{"type":"heard","text":"hello"},"crc":"137ededb"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934611, 1798712245072, '{"type":"effect_requested","visit":3,"key":"model.1","kind":"model","name":"openai:m","hash":"efd22f29055fc0a71d6c0ed7f5e8433e","request":{"system":"clerk","messages":[{"role":"user","text":"hello"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"bcaf1c2a"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934612, 1798712245072, '{"type":"effect_started","visit":3,"key":"model.1","reserved":{"tokens":545},"crc":"6d26db3d"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934613, 1798712245083, '{"type":"effect_finished","visit":3,"key":"model.1","output":{"model":"openai:m","text":"hello 2"},"usage":{"input_tokens":10,"output_tokens":5},"crc":"a9360a85"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934614, 1798712245083, '{"type":"line_added","owner":"team.clerk","remote":"team.desk","visit":3,"part":"","line":{"type":"answered","text":"hello 2"},"crc":"f8dd23c3"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934615, 1798712245083, '{"type":"visit_finished","visit":3,"output":"hello 2","crc":"7e93dbf3"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934616, 1798712245084, '{"type":"effect_finished","visit":2,"key":"tool.1.0/message","output":"hello 2","crc":"96b35d62"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934617, 1798712245084, '{"type":"line_added","owner":"team.desk","remote":"team.clerk","visit":2,"part":"tool.1.0/","line":{"type":"replied","text":"hello 2"},"crc":"6df6ff31"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934618, 1798712245084, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"result","number":1,"position":0,"result":{"text":"hello 2"}},"crc":"f5c3f346"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934619, 1798712245084, '{"type":"effect_requested","visit":2,"key":"model.2","kind":"model","name":"openai:m","hash":"88d68f0f97c20e469706387753aad699","request":{"messages":[{"role":"tool","results":[{"text":"hello 2"}]}]},"crc":"7dd40780"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934620, 1798712245084, '{"type":"effect_started","visit":2,"key":"model.2","reserved":{"tokens":618},"crc":"893b39a9"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934621, 1798712245108, '{"type":"effect_finished","visit":2,"key":"model.2","output":{"model":"openai:m","text":"hello 2 4"},"usage":{"input_tokens":10,"output_tokens":5},"crc":"c4841873"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934622, 1798712245108, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"answered","text":"hello 2 4"},"crc":"c9bfda29"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934623, 1798712245108, '{"type":"visit_finished","visit":2,"output":"hello 2 4","crc":"15afd7f3"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934624, 1798712245108, '{"type":"run_completed","output":"hello 2 4","crc":"3be5713f"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901889, 1798712245247, '{"type":"run_started","version":3,"id":"budget","flow":"thrifty","input":{"message":"pay"},"settings":{"mode":"auto","default_model":"openai:m","edition":"2"},"nonce":"47fe4e4acce9af943d9543bb714b51b9","state":null,"graph":[{"name":"thrifty","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/thrifty.yaml","texts":{"/tmp/tmpgafxs1fc/thrifty.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n  limits: {model_calls: 1}\n"},"edition":"2"},"started_by":["root"],"crc":"3fa032cd"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901890, 1798712245301, '{"type":"visit_started","visit":1,"step":"thrifty","crc":"4f88a6be"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901891, 1798712245301, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"1a018f36329743c0a5d30bd5f3923094","request":{"system":"clerk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"5e828953"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901892, 1798712245302, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":544},"crc":"fa1a078a"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901893, 1798712245329, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"7d16cb13"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901894, 1798712245330, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"9500c285"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901895, 1798712245330, '{"type":"effect_started","visit":1,"key":"tool.1.0","crc":"4a1af3eb"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901896, 1798712245344, '{"type":"effect_finished","visit":1,"key":"tool.1.0","output":"ok","crc":"fc718bb3"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901897, 1798712245344, '{"type":"effect_requested","visit":1,"key":"model.2","kind":"model","name":"openai:m","hash":"de4077f0bf10b0395e57370da92bcb5b","request":{"messages":[{"role":"tool","results":[{"text":"ok"}]}]},"crc":"4138f1dc"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901898, 1798712245344, '{"type":"gate_opened","gate":{"id":"g1","step":"thrifty","kind":"budget","prompt":"The `model_calls` limit of 1 is reached. Grant as much again?","limit":{"account":"","name":"model_calls"}},"crc":"979ea5b3"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869185, 1798712245497, '{"type":"run_started","version":3,"id":"approval","flow":"clerk","input":{"message":"pay"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"8fa5be3349728cbb5ae94775d19d42b8","state":null,"graph":[{"name":"clerk","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/clerk.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n"},"edition":"2"},"started_by":["root"],"crc":"b43461d2"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869186, 1798712245549, '{"type":"visit_started","visit":1,"step":"clerk","crc":"58f2fbba"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869187, 1798712245551, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"1a018f36329743c0a5d30bd5f3923094","request":{"system":"clerk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"5e828953"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869188, 1798712245551, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":544},"crc":"fa1a078a"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869189, 1798712245580, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"7d16cb13"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869190, 1798712245581, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"9500c285"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869191, 1798712245581, '{"type":"gate_opened","gate":{"id":"g1","step":"clerk","kind":"approval","prompt":"Run `pay`?","effect":{"visit":1,"key":"tool.1.0"}},"crc":"ad4a5006"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836481, 1798712245792, '{"type":"run_started","version":3,"id":"tool","flow":"clerk","input":{"message":"lookup"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"71a57c7bd29483945dbf2a5a21794027","state":null,"graph":[{"name":"clerk","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/clerk.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n"},"edition":"2"},"started_by":["root"],"crc":"7554bc6c"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836482, 1798712245848, '{"type":"visit_started","visit":1,"step":"clerk","crc":"58f2fbba"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836483, 1798712245849, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"dc98d984078ddf562041f5d96cda1c80","request":{"system":"clerk","messages":[{"role":"user","text":"lookup"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"6da14075"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836484, 1798712245849, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":545},"crc":"e30136cb"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836485, 1798712245877, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"lookup","name":"lookup","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"dbb08dab"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836486, 1798712245882, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"lookup","hash":"e496085a3d366dadd0cc9acdb1065539","effect":"destructive","once":true,"request":{},"crc":"0b030c80"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836487, 1798712245882, '{"type":"gate_opened","gate":{"id":"g1","step":"clerk","kind":"tool","prompt":"Give the result of `lookup`","effect":{"visit":1,"key":"tool.1.0"}},"crc":"1d5f8d04"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574853, 1798712247835, '{"type":"visit_finished","visit":2,"output":null,"patch":[{"op":"append","key":"log","value":1}],"next":{"goto":["count"]},"crc":"d2a2cb6d"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803777, 1798712246055, '{"type":"run_started","version":3,"id":"role","flow":"team","input":{"message":"pay"},"settings":{"mode":"ask","default_model":"openai:m","topic":"t","edition":"2"},"nonce":"84c3a015e8b055791e493fb0f359795f","state":null,"graph":[{"name":"inbox","start":true,"routes":[{"to":{"goto":["desk"]}}]},{"name":"desk","action":"agent","talks_to":["clerk"],"stream":true},{"name":"clerk","action":"agent","stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/team.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n","/tmp/tmpgafxs1fc/team.yaml":"apiVersion: stepkeep/v1\nkind: Team\nspec:\n  roles: {desk: {role: desk, talks_to: [clerk]}, clerk: {file: clerk.yaml}}\n"},"edition":"2"},"started_by":["root"],"crc":"971f57e7"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803778, 1798712246111, '{"type":"visit_started","visit":1,"step":"inbox","crc":"6b6fc2b4"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803779, 1798712246111, '{"type":"visit_finished","visit":1,"output":"desk","next":{"goto":["desk"]},"crc":"1e72320c"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803780, 1798712246111, '{"type":"visit_started","visit":2,"step":"desk","crc":"c723ad34"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803781, 1798712246164, '{"type":"effect_requested","visit":2,"key":"history","kind":"history","name":"history","hash":"1912f518b688864d202884cf6f469945","request":null,"crc":"17a5e4a1"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803782, 1798712246165, '{"type":"effect_finished","visit":2,"key":"history","output":{"stored_lines":4,"last_turn":"022012fafe77/2/","own_lines":0,"under_way":[],"digest":"5baadc7a6f750f41012a1b1ce7e3e418","turns":1,"cut":0,"outside":0},"crc":"7555c905"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803783, 1798712246165, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"heard","text":"pay"},"crc":"86407196"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803784, 1798712246166, '{"type":"effect_requested","visit":2,"key":"model.1","kind":"model","name":"openai:m","hash":"efaa09532bed6e6b1588b978fd651088","request":{"system":"desk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"send_message","description":"Sends a message, and returns the reply. You can write to:\n- clerk","parameters":{"type":"object","required":["to","message"],"properties":{"to":{"type":"string","description":"One of: clerk"},"message":{"type":"string"}}}}]},"crc":"5660b9ca"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803785, 1798712246166, '{"type":"effect_started","visit":2,"key":"model.1","reserved":{"tokens":630},"crc":"40b860e8"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803786, 1798712246193, '{"type":"effect_finished","visit":2,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"pay\"}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"329ad9f1"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803787, 1798712246193, '{"type":"line_added","owner":"team.desk","remote":"user","visit":2,"part":"","line":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"pay\"}"}]}},"crc":"dc525837"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803788, 1798712246198, '{"type":"line_added","owner":"team.desk","remote":"team.clerk","visit":2,"part":"tool.1.0/","line":{"type":"sent","text":"pay"},"crc":"1631fcce"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803789, 1798712246198, '{"type":"effect_requested","visit":2,"key":"tool.1.0/message","kind":"child","name":"team.clerk","hash":"b00d9d1803593e9750078c0f76640990","request":{"message":"pay"},"crc":"da250d0d"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803790, 1798712246198, '{"type":"child_started","scope":1,"visit":2,"key":"tool.1.0/message","state":null,"graph":[{"name":"team.clerk","action":"agent","start":true,"stream":true}],"crc":"c3c4c6a7"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803791, 1798712246199, '{"type":"visit_started","visit":3,"scope":1,"step":"team.clerk","crc":"d8afb6e2"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803792, 1798712246216, '{"type":"effect_requested","visit":3,"key":"history","kind":"history","name":"history","hash":"1912f518b688864d202884cf6f469945","request":null,"crc":"d1ef2419"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803793, 1798712246217, '{"type":"effect_finished","visit":3,"key":"history","output":{"stored_lines":2,"last_turn":"022012fafe77/3/","own_lines":0,"under_way":[],"digest":"20c2e2a43a0e6a8200790a7358996b83","turns":1,"cut":0,"outside":0},"crc":"427a79b5"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803794, 1798712246217, '{"type":"line_added","owner":"team.clerk","remote":"team.desk","visit":3,"part":"","line":{"type":"heard","text":"pay"},"crc":"ccdb6e58"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803795, 1798712246217, '{"type":"effect_requested","visit":3,"key":"model.1","kind":"model","name":"openai:m","hash":"2ee442f4a4f2ff6904dfea0e85b918e7","request":{"system":"clerk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"cf3ac19a"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803796, 1798712246217, '{"type":"effect_started","visit":3,"key":"model.1","reserved":{"tokens":556},"crc":"47c9e2c9"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803797, 1798712246240, '{"type":"effect_finished","visit":3,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"47ad579b"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803798, 1798712246240, '{"type":"line_added","owner":"team.clerk","remote":"team.desk","visit":3,"part":"","line":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]}},"crc":"a556a46d"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803799, 1798712246240, '{"type":"effect_requested","visit":3,"key":"tool.1.0","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"a62c8b88"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803800, 1798712246240, '{"type":"gate_opened","gate":{"id":"g1","scope":1,"step":"team.clerk","kind":"approval","prompt":"Run `pay`?","effect":{"visit":3,"key":"tool.1.0"}},"crc":"499e8e5c"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771073, 1798712246396, '{"type":"run_started","version":3,"id":"behind","flow":"team","input":{"message":"again"},"settings":{"mode":"ask","default_model":"openai:m","topic":"t","edition":"2"},"nonce":"537474aa3826c8df7e95e0e258bb1674","state":null,"graph":[{"name":"inbox","start":true,"routes":[{"to":{"goto":["desk"]}}]},{"name":"desk","action":"agent","talks_to":["clerk"],"stream":true},{"name":"clerk","action":"agent","stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/team.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n","/tmp/tmpgafxs1fc/team.yaml":"apiVersion: stepkeep/v1\nkind: Team\nspec:\n  roles: {desk: {role: desk, talks_to: [clerk]}, clerk: {file: clerk.yaml}}\n"},"edition":"2"},"started_by":["root"],"crc":"65168bec"}', NULL);
INSERT INTO stepkeep.journal VALUES (34359738369, 1798712246648, '{"type":"run_started","version":3,"id":"question","flow":"ask","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"6a502a80e2d8873fd0f7d74f5de0cefa","state":{},"graph":[{"name":"ask","action":"ask","start":true}],"definition":{"file":"/tmp/tmpgafxs1fc/ask.yaml","texts":{"/tmp/tmpgafxs1fc/ask.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {ask: {start: true, ask: How many?, schema: {type: integer}}}\n"},"edition":"2"},"started_by":["root"],"crc":"0f3243ed"}', NULL);
INSERT INTO stepkeep.journal VALUES (34359738370, 1798712246707, '{"type":"visit_started","visit":1,"step":"ask","crc":"25609b39"}', NULL);
INSERT INTO stepkeep.journal VALUES (34359738371, 1798712246707, '{"type":"effect_requested","visit":1,"key":"try/ask","kind":"question","hash":"d4a911e2ff2d2c413dbf5211493cd7b7","request":{"prompt":"How many?","schema":{"type":"integer"}},"crc":"27d5ae36"}', NULL);
INSERT INTO stepkeep.journal VALUES (34359738372, 1798712246707, '{"type":"gate_opened","gate":{"id":"g1","step":"ask","kind":"question","prompt":"How many?","schema":{"type":"integer"},"effect":{"visit":1,"key":"try/ask"}},"crc":"29c43355"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705665, 1798712246885, '{"type":"run_started","version":3,"id":"children","flow":"parent","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"8ef7cace59f35a054b107929c1525e28","state":{},"graph":[{"name":"each","action":"flow ask.yaml, for each","start":true}],"definition":{"file":"/tmp/tmpgafxs1fc/parent.yaml","texts":{"/tmp/tmpgafxs1fc/ask.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {ask: {start: true, ask: How many?, schema: {type: integer}}}\n","/tmp/tmpgafxs1fc/parent.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {each: {start: true, for_each: [1, 2], flow: ask.yaml}}\n"},"edition":"2"},"started_by":["root"],"crc":"2ddebb65"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705666, 1798712246940, '{"type":"visit_started","visit":1,"step":"each","crc":"53578919"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705667, 1798712246941, '{"type":"effect_requested","visit":1,"key":"0/try/flow","kind":"child","name":"ask","hash":"2f50601a29b144c356c779e68903737c","item":0,"request":{},"crc":"a420957b"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705668, 1798712246941, '{"type":"child_started","scope":1,"visit":1,"key":"0/try/flow","state":{},"graph":[{"name":"ask","action":"ask","start":true}],"crc":"5151e37c"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705669, 1798712246941, '{"type":"effect_requested","visit":1,"key":"1/try/flow","kind":"child","name":"ask","hash":"2f50601a29b144c356c779e68903737c","item":1,"request":{},"crc":"31f4a1c6"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705670, 1798712246941, '{"type":"child_started","scope":2,"visit":1,"key":"1/try/flow","state":{},"graph":[{"name":"ask","action":"ask","start":true}],"crc":"01418f8f"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705671, 1798712246941, '{"type":"visit_started","visit":2,"scope":1,"step":"ask","crc":"adcbec93"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705672, 1798712246941, '{"type":"visit_started","visit":3,"scope":2,"step":"ask","crc":"508fac6f"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705673, 1798712246959, '{"type":"effect_requested","visit":2,"key":"try/ask","kind":"question","hash":"d4a911e2ff2d2c413dbf5211493cd7b7","request":{"prompt":"How many?","schema":{"type":"integer"}},"crc":"dc0ba33e"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705674, 1798712246959, '{"type":"gate_opened","gate":{"id":"g1","scope":1,"step":"ask","kind":"question","prompt":"How many?","schema":{"type":"integer"},"effect":{"visit":2,"key":"try/ask"}},"crc":"89ce3c70"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705675, 1798712246959, '{"type":"effect_requested","visit":3,"key":"try/ask","kind":"question","hash":"d4a911e2ff2d2c413dbf5211493cd7b7","request":{"prompt":"How many?","schema":{"type":"integer"}},"crc":"3c6ea5f9"}', NULL);
INSERT INTO stepkeep.journal VALUES (38654705676, 1798712246959, '{"type":"gate_opened","gate":{"id":"g2","scope":2,"step":"ask","kind":"question","prompt":"How many?","schema":{"type":"integer"},"effect":{"visit":3,"key":"try/ask"}},"crc":"ab6eb61e"}', NULL);
INSERT INTO stepkeep.journal VALUES (42949672961, 1798712247111, '{"type":"run_started","version":3,"id":"event","flow":"event","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"b3dbfd6d584ff4ebbbae0cea8429eb8a","state":{},"graph":[{"name":"hear","action":"wait event go","start":true}],"definition":{"file":"/tmp/tmpgafxs1fc/event.yaml","texts":{"/tmp/tmpgafxs1fc/event.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {hear: {start: true, wait: {event: go}}}\n"},"edition":"2"},"started_by":["root"],"crc":"477e1d42"}', NULL);
INSERT INTO stepkeep.journal VALUES (42949672962, 1798712247159, '{"type":"visit_started","visit":1,"step":"hear","crc":"970cf44a"}', NULL);
INSERT INTO stepkeep.journal VALUES (42949672963, 1798712247160, '{"type":"effect_requested","visit":1,"key":"try/event","kind":"event","name":"go","hash":"3734d8f70d12124e316fd89c2957d218","request":null,"crc":"8641473f"}', NULL);
INSERT INTO stepkeep.journal VALUES (42949672964, 1798712247160, '{"type":"gate_opened","gate":{"id":"g1","step":"hear","kind":"event","prompt":"Waiting for the event `go`","effect":{"visit":1,"key":"try/event"}},"crc":"46d53c8e"}', NULL);
INSERT INTO stepkeep.journal VALUES (47244640257, 1798712247339, '{"type":"run_started","version":3,"id":"mail","flow":"ask","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"aa33b1ab94acf38bc86f7f09a94cf961","state":{},"graph":[{"name":"ask","action":"ask","start":true}],"definition":{"file":"/tmp/tmpgafxs1fc/ask.yaml","texts":{"/tmp/tmpgafxs1fc/ask.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {ask: {start: true, ask: How many?, schema: {type: integer}}}\n"},"edition":"2"},"started_by":["root"],"crc":"f9c9a45b"}', NULL);
INSERT INTO stepkeep.journal VALUES (47244640258, 1798712247401, '{"type":"visit_started","visit":1,"step":"ask","crc":"25609b39"}', NULL);
INSERT INTO stepkeep.journal VALUES (47244640259, 1798712247401, '{"type":"effect_requested","visit":1,"key":"try/ask","kind":"question","hash":"d4a911e2ff2d2c413dbf5211493cd7b7","request":{"prompt":"How many?","schema":{"type":"integer"}},"crc":"27d5ae36"}', NULL);
INSERT INTO stepkeep.journal VALUES (47244640260, 1798712247401, '{"type":"gate_opened","gate":{"id":"g1","step":"ask","kind":"question","prompt":"How many?","schema":{"type":"integer"},"effect":{"visit":1,"key":"try/ask"}},"crc":"29c43355"}', NULL);
INSERT INTO stepkeep.journal VALUES (51539607553, 1798712247567, '{"type":"run_started","version":3,"id":"deadline","flow":"race","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"09cefb9a4a73b768a7007aad36a48baf","state":{},"graph":[{"name":"ask","action":"ask","start":true,"on_error":"late"},{"name":"late","action":"value"}],"definition":{"file":"/tmp/tmpgafxs1fc/race.yaml","texts":{"/tmp/tmpgafxs1fc/race.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {ask: {start: true, ask: Now?, timeout: 1s, on_error: late}, late: {value: late}}\n"},"edition":"2"},"started_by":["root"],"crc":"ddf97d45"}', NULL);
INSERT INTO stepkeep.journal VALUES (51539607554, 1798712247619, '{"type":"visit_started","visit":1,"step":"ask","crc":"25609b39"}', NULL);
INSERT INTO stepkeep.journal VALUES (51539607555, 1798712247619, '{"type":"effect_requested","visit":1,"key":"try/timeout","kind":"timeout","hash":"a9557d21c47735a2969edf2450a961a3","request":{"millis":1000},"crc":"0e1c4c02"}', NULL);
INSERT INTO stepkeep.journal VALUES (51539607556, 1798712247619, '{"type":"effect_requested","visit":1,"key":"try/ask","kind":"question","hash":"073f088a9c6de7f59365601a119f2419","request":{"prompt":"Now?","schema":null},"crc":"b76a0819"}', NULL);
INSERT INTO stepkeep.journal VALUES (51539607557, 1798712247619, '{"type":"gate_opened","gate":{"id":"g1","step":"ask","kind":"question","prompt":"Now?","deadline":"2026-12-31T10:17:28.619Z","effect":{"visit":1,"key":"try/ask"}},"crc":"1cf4010f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574849, 1798712247771, '{"type":"run_started","version":3,"id":"checkpoint","flow":"long","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"f9946701c07cc393434d3a61fc3c1673","state":{},"graph":[{"name":"count","start":true,"routes":[{"when":"visits.count < 150","to":{"goto":["count"]}},{"to":{"goto":["ask"]}}],"writes":["log"]},{"name":"ask","action":"ask"}],"definition":{"file":"/tmp/tmpgafxs1fc/long.yaml","texts":{"/tmp/tmpgafxs1fc/long.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps:\n    count:\n      start: true\n      append: {log: \"{{ visits.count }}\"}\n      route: [{if: visits.count < 150, goto: count}, {goto: ask}]\n    ask: {ask: Go on?}\n  output: \"{{ state.log | length }}\"\n"},"edition":"2"},"started_by":["root"],"crc":"5dd6a6e7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574850, 1798712247818, '{"type":"visit_started","visit":1,"step":"count","crc":"972d827f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574851, 1798712247819, '{"type":"visit_finished","visit":1,"output":null,"patch":[{"op":"append","key":"log","value":0}],"next":{"goto":["count"]},"crc":"1de1a4d1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574852, 1798712247819, '{"type":"visit_started","visit":2,"step":"count","crc":"bee5368d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574854, 1798712247835, '{"type":"visit_started","visit":3,"step":"count","crc":"108da71c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574855, 1798712247843, '{"type":"visit_finished","visit":3,"output":null,"patch":[{"op":"append","key":"log","value":2}],"next":{"goto":["count"]},"crc":"1396cd89"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574856, 1798712247843, '{"type":"visit_started","visit":4,"step":"count","crc":"ed745f69"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574857, 1798712247851, '{"type":"visit_finished","visit":4,"output":null,"patch":[{"op":"append","key":"log","value":3}],"next":{"goto":["count"]},"crc":"97551254"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574858, 1798712247851, '{"type":"visit_started","visit":5,"step":"count","crc":"431ccef8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574859, 1798712247863, '{"type":"visit_finished","visit":5,"output":null,"patch":[{"op":"append","key":"log","value":4}],"next":{"goto":["count"]},"crc":"010f7661"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574860, 1798712247863, '{"type":"visit_started","visit":6,"step":"count","crc":"6ad47a0a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574861, 1798712247871, '{"type":"visit_finished","visit":6,"output":null,"patch":[{"op":"append","key":"log","value":5}],"next":{"goto":["count"]},"crc":"ce4c19dd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574862, 1798712247871, '{"type":"visit_started","visit":7,"step":"count","crc":"c4bceb9b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574863, 1798712247874, '{"type":"visit_finished","visit":7,"output":null,"patch":[{"op":"append","key":"log","value":6}],"next":{"goto":["count"]},"crc":"0f781f39"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574864, 1798712247874, '{"type":"visit_started","visit":8,"step":"count","crc":"4a568ca1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574865, 1798712247883, '{"type":"visit_finished","visit":8,"output":null,"patch":[{"op":"append","key":"log","value":7}],"next":{"goto":["count"]},"crc":"1cbaa026"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574866, 1798712247883, '{"type":"visit_started","visit":9,"step":"count","crc":"e43e1d30"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574867, 1798712247886, '{"type":"visit_finished","visit":9,"output":null,"patch":[{"op":"append","key":"log","value":8}],"next":{"goto":["count"]},"crc":"243c01b1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574868, 1798712247886, '{"type":"visit_started","visit":10,"step":"count","crc":"24535e31"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574869, 1798712247895, '{"type":"visit_finished","visit":10,"output":null,"patch":[{"op":"append","key":"log","value":9}],"next":{"goto":["count"]},"crc":"0d8cfefa"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574870, 1798712247895, '{"type":"visit_started","visit":11,"step":"count","crc":"8a3bcfa0"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574871, 1798712247898, '{"type":"visit_finished","visit":11,"output":null,"patch":[{"op":"append","key":"log","value":10}],"next":{"goto":["count"]},"crc":"8782d394"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574872, 1798712247898, '{"type":"visit_started","visit":12,"step":"count","crc":"a3f37b52"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574873, 1798712247907, '{"type":"visit_finished","visit":12,"output":null,"patch":[{"op":"append","key":"log","value":11}],"next":{"goto":["count"]},"crc":"1afd5570"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574874, 1798712247908, '{"type":"visit_started","visit":13,"step":"count","crc":"0d9beac3"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574875, 1798712247913, '{"type":"visit_finished","visit":13,"output":null,"patch":[{"op":"append","key":"log","value":12}],"next":{"goto":["count"]},"crc":"5cf20963"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574876, 1798712247913, '{"type":"visit_started","visit":14,"step":"count","crc":"f06212b6"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574877, 1798712247919, '{"type":"visit_finished","visit":14,"output":null,"patch":[{"op":"append","key":"log","value":13}],"next":{"goto":["count"]},"crc":"fb735ef9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574878, 1798712247919, '{"type":"visit_started","visit":15,"step":"count","crc":"5e0a8327"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574879, 1798712247931, '{"type":"visit_finished","visit":15,"output":null,"patch":[{"op":"append","key":"log","value":14}],"next":{"goto":["count"]},"crc":"ea12603b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574880, 1798712247931, '{"type":"visit_started","visit":16,"step":"count","crc":"77c237d5"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574881, 1798712247939, '{"type":"visit_finished","visit":16,"output":null,"patch":[{"op":"append","key":"log","value":15}],"next":{"goto":["count"]},"crc":"776de6df"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574882, 1798712247939, '{"type":"visit_started","visit":17,"step":"count","crc":"d9aaa644"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574883, 1798712247947, '{"type":"visit_finished","visit":17,"output":null,"patch":[{"op":"append","key":"log","value":16}],"next":{"goto":["count"]},"crc":"3162bacc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574884, 1798712247947, '{"type":"visit_started","visit":18,"step":"count","crc":"5740c17e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574885, 1798712247951, '{"type":"visit_finished","visit":18,"output":null,"patch":[{"op":"append","key":"log","value":17}],"next":{"goto":["count"]},"crc":"e31e4faa"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574886, 1798712247951, '{"type":"visit_started","visit":19,"step":"count","crc":"f92850ef"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574887, 1798712247963, '{"type":"visit_finished","visit":19,"output":null,"patch":[{"op":"append","key":"log","value":18}],"next":{"goto":["count"]},"crc":"5ca3b4ca"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574888, 1798712247963, '{"type":"visit_started","visit":20,"step":"count","crc":"77c905b5"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574889, 1798712247971, '{"type":"visit_finished","visit":20,"output":null,"patch":[{"op":"append","key":"log","value":19}],"next":{"goto":["count"]},"crc":"32c44282"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574890, 1798712247971, '{"type":"visit_started","visit":21,"step":"count","crc":"d9a19424"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574891, 1798712247974, '{"type":"visit_finished","visit":21,"output":null,"patch":[{"op":"append","key":"log","value":20}],"next":{"goto":["count"]},"crc":"58b94c63"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574892, 1798712247974, '{"type":"visit_started","visit":22,"step":"count","crc":"f06920d6"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574893, 1798712247983, '{"type":"visit_finished","visit":22,"output":null,"patch":[{"op":"append","key":"log","value":21}],"next":{"goto":["count"]},"crc":"c5c6ca87"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574894, 1798712247983, '{"type":"visit_started","visit":23,"step":"count","crc":"5e01b147"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574895, 1798712247991, '{"type":"visit_finished","visit":23,"output":null,"patch":[{"op":"append","key":"log","value":22}],"next":{"goto":["count"]},"crc":"83c99694"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574896, 1798712247991, '{"type":"visit_started","visit":24,"step":"count","crc":"a3f84932"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574897, 1798712247999, '{"type":"visit_finished","visit":24,"output":null,"patch":[{"op":"append","key":"log","value":23}],"next":{"goto":["count"]},"crc":"2448c10e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574898, 1798712248000, '{"type":"visit_started","visit":25,"step":"count","crc":"0d90d8a3"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574899, 1798712248011, '{"type":"visit_finished","visit":25,"output":null,"patch":[{"op":"append","key":"log","value":24}],"next":{"goto":["count"]},"crc":"3529ffcc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574900, 1798712248011, '{"type":"visit_started","visit":26,"step":"count","crc":"24586c51"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574901, 1798712248015, '{"type":"visit_finished","visit":26,"output":null,"patch":[{"op":"append","key":"log","value":25}],"next":{"goto":["count"]},"crc":"a8567928"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574902, 1798712248016, '{"type":"visit_started","visit":27,"step":"count","crc":"8a30fdc0"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574903, 1798712248023, '{"type":"visit_finished","visit":27,"output":null,"patch":[{"op":"append","key":"log","value":26}],"next":{"goto":["count"]},"crc":"ee59253b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574904, 1798712248023, '{"type":"visit_started","visit":28,"step":"count","crc":"04da9afa"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574905, 1798712248030, '{"type":"visit_finished","visit":28,"output":null,"patch":[{"op":"append","key":"log","value":27}],"next":{"goto":["count"]},"crc":"3c25d05d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574906, 1798712248030, '{"type":"visit_started","visit":29,"step":"count","crc":"aab20b6b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574907, 1798712248039, '{"type":"visit_finished","visit":29,"output":null,"patch":[{"op":"append","key":"log","value":28}],"next":{"goto":["count"]},"crc":"83982b3d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574908, 1798712248039, '{"type":"visit_started","visit":30,"step":"count","crc":"f06fcef6"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574909, 1798712248047, '{"type":"visit_finished","visit":30,"output":null,"patch":[{"op":"append","key":"log","value":29}],"next":{"goto":["count"]},"crc":"b63c0c00"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574910, 1798712248047, '{"type":"visit_started","visit":31,"step":"count","crc":"5e075f67"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574911, 1798712248055, '{"type":"visit_finished","visit":31,"output":null,"patch":[{"op":"append","key":"log","value":30}],"next":{"goto":["count"]},"crc":"a480c4f1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574912, 1798712248055, '{"type":"visit_started","visit":32,"step":"count","crc":"77cfeb95"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574913, 1798712248063, '{"type":"visit_finished","visit":32,"output":null,"patch":[{"op":"append","key":"log","value":31}],"next":{"goto":["count"]},"crc":"39ff4215"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574914, 1798712248063, '{"type":"visit_started","visit":33,"step":"count","crc":"d9a77a04"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574915, 1798712248067, '{"type":"visit_finished","visit":33,"output":null,"patch":[{"op":"append","key":"log","value":32}],"next":{"goto":["count"]},"crc":"7ff01e06"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574916, 1798712248067, '{"type":"visit_started","visit":34,"step":"count","crc":"245e8271"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574917, 1798712248079, '{"type":"visit_finished","visit":34,"output":null,"patch":[{"op":"append","key":"log","value":33}],"next":{"goto":["count"]},"crc":"d871499c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574918, 1798712248079, '{"type":"visit_started","visit":35,"step":"count","crc":"8a3613e0"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574919, 1798712248087, '{"type":"visit_finished","visit":35,"output":null,"patch":[{"op":"append","key":"log","value":34}],"next":{"goto":["count"]},"crc":"c910775e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574920, 1798712248087, '{"type":"visit_started","visit":36,"step":"count","crc":"a3fea712"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574921, 1798712248095, '{"type":"visit_finished","visit":36,"output":null,"patch":[{"op":"append","key":"log","value":35}],"next":{"goto":["count"]},"crc":"546ff1ba"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574922, 1798712248095, '{"type":"visit_started","visit":37,"step":"count","crc":"0d963683"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574923, 1798712248099, '{"type":"visit_finished","visit":37,"output":null,"patch":[{"op":"append","key":"log","value":36}],"next":{"goto":["count"]},"crc":"1260ada9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574924, 1798712248099, '{"type":"visit_started","visit":38,"step":"count","crc":"837c51b9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574925, 1798712248101, '{"type":"visit_finished","visit":38,"output":null,"patch":[{"op":"append","key":"log","value":37}],"next":{"goto":["count"]},"crc":"c01c58cf"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574926, 1798712248101, '{"type":"visit_started","visit":39,"step":"count","crc":"2d14c028"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574927, 1798712248111, '{"type":"visit_finished","visit":39,"output":null,"patch":[{"op":"append","key":"log","value":38}],"next":{"goto":["count"]},"crc":"7fa1a3af"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574928, 1798712248111, '{"type":"visit_started","visit":40,"step":"count","crc":"d0fdb2bd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574929, 1798712248118, '{"type":"visit_finished","visit":40,"output":null,"patch":[{"op":"append","key":"log","value":39}],"next":{"goto":["count"]},"crc":"a641f70d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574930, 1798712248118, '{"type":"visit_started","visit":41,"step":"count","crc":"7e95232c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574931, 1798712248127, '{"type":"visit_finished","visit":41,"output":null,"patch":[{"op":"append","key":"log","value":40}],"next":{"goto":["count"]},"crc":"3dbf75cc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574932, 1798712248127, '{"type":"visit_started","visit":42,"step":"count","crc":"575d97de"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574933, 1798712248135, '{"type":"visit_finished","visit":42,"output":null,"patch":[{"op":"append","key":"log","value":41}],"next":{"goto":["count"]},"crc":"a0c0f328"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574934, 1798712248135, '{"type":"visit_started","visit":43,"step":"count","crc":"f935064f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574935, 1798712248143, '{"type":"visit_finished","visit":43,"output":null,"patch":[{"op":"append","key":"log","value":42}],"next":{"goto":["count"]},"crc":"e6cfaf3b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574936, 1798712248143, '{"type":"visit_started","visit":44,"step":"count","crc":"04ccfe3a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574937, 1798712248149, '{"type":"visit_finished","visit":44,"output":null,"patch":[{"op":"append","key":"log","value":43}],"next":{"goto":["count"]},"crc":"414ef8a1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574938, 1798712248150, '{"type":"visit_started","visit":45,"step":"count","crc":"aaa46fab"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574939, 1798712248158, '{"type":"visit_finished","visit":45,"output":null,"patch":[{"op":"append","key":"log","value":44}],"next":{"goto":["count"]},"crc":"502fc663"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574940, 1798712248158, '{"type":"visit_started","visit":46,"step":"count","crc":"836cdb59"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574941, 1798712248167, '{"type":"visit_finished","visit":46,"output":null,"patch":[{"op":"append","key":"log","value":45}],"next":{"goto":["count"]},"crc":"cd504087"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574942, 1798712248167, '{"type":"visit_started","visit":47,"step":"count","crc":"2d044ac8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574943, 1798712248179, '{"type":"visit_finished","visit":47,"output":null,"patch":[{"op":"append","key":"log","value":46}],"next":{"goto":["count"]},"crc":"8b5f1c94"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574944, 1798712248179, '{"type":"visit_started","visit":48,"step":"count","crc":"a3ee2df2"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574945, 1798712248183, '{"type":"visit_finished","visit":48,"output":null,"patch":[{"op":"append","key":"log","value":47}],"next":{"goto":["count"]},"crc":"5923e9f2"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574946, 1798712248183, '{"type":"visit_started","visit":49,"step":"count","crc":"0d86bc63"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574947, 1798712248187, '{"type":"visit_finished","visit":49,"output":null,"patch":[{"op":"append","key":"log","value":48}],"next":{"goto":["count"]},"crc":"e69e1292"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574948, 1798712248187, '{"type":"visit_started","visit":50,"step":"count","crc":"575b79fe"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574949, 1798712248195, '{"type":"visit_finished","visit":50,"output":null,"patch":[{"op":"append","key":"log","value":49}],"next":{"goto":["count"]},"crc":"d33a35af"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574950, 1798712248195, '{"type":"visit_started","visit":51,"step":"count","crc":"f933e86f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574951, 1798712248198, '{"type":"visit_finished","visit":51,"output":null,"patch":[{"op":"append","key":"log","value":50}],"next":{"goto":["count"]},"crc":"c186fd5e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574952, 1798712248198, '{"type":"visit_started","visit":52,"step":"count","crc":"d0fb5c9d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574953, 1798712248201, '{"type":"visit_finished","visit":52,"output":null,"patch":[{"op":"append","key":"log","value":51}],"next":{"goto":["count"]},"crc":"5cf97bba"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574954, 1798712248201, '{"type":"visit_started","visit":53,"step":"count","crc":"7e93cd0c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574955, 1798712248215, '{"type":"visit_finished","visit":53,"output":null,"patch":[{"op":"append","key":"log","value":52}],"next":{"goto":["count"]},"crc":"1af627a9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574956, 1798712248215, '{"type":"visit_started","visit":54,"step":"count","crc":"836a3579"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574957, 1798712248218, '{"type":"visit_finished","visit":54,"output":null,"patch":[{"op":"append","key":"log","value":53}],"next":{"goto":["count"]},"crc":"bd777033"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574958, 1798712248219, '{"type":"visit_started","visit":55,"step":"count","crc":"2d02a4e8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574959, 1798712248227, '{"type":"visit_finished","visit":55,"output":null,"patch":[{"op":"append","key":"log","value":54}],"next":{"goto":["count"]},"crc":"ac164ef1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574960, 1798712248227, '{"type":"visit_started","visit":56,"step":"count","crc":"04ca101a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574961, 1798712248231, '{"type":"visit_finished","visit":56,"output":null,"patch":[{"op":"append","key":"log","value":55}],"next":{"goto":["count"]},"crc":"3169c815"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574962, 1798712248231, '{"type":"visit_started","visit":57,"step":"count","crc":"aaa2818b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574963, 1798712248239, '{"type":"visit_finished","visit":57,"output":null,"patch":[{"op":"append","key":"log","value":56}],"next":{"goto":["count"]},"crc":"77669406"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574964, 1798712248239, '{"type":"visit_started","visit":58,"step":"count","crc":"2448e6b1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574965, 1798712248247, '{"type":"visit_finished","visit":58,"output":null,"patch":[{"op":"append","key":"log","value":57}],"next":{"goto":["count"]},"crc":"a51a6160"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574966, 1798712248247, '{"type":"visit_started","visit":59,"step":"count","crc":"8a207720"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574967, 1798712248255, '{"type":"visit_finished","visit":59,"output":null,"patch":[{"op":"append","key":"log","value":58}],"next":{"goto":["count"]},"crc":"1aa79a00"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574968, 1798712248255, '{"type":"visit_started","visit":60,"step":"count","crc":"04c1227a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574969, 1798712248259, '{"type":"visit_finished","visit":60,"output":null,"patch":[{"op":"append","key":"log","value":59}],"next":{"goto":["count"]},"crc":"74c06c48"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574970, 1798712248259, '{"type":"visit_started","visit":61,"step":"count","crc":"aaa9b3eb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574971, 1798712248267, '{"type":"visit_finished","visit":61,"output":null,"patch":[{"op":"append","key":"log","value":60}],"next":{"goto":["count"]},"crc":"1ebd62a9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574972, 1798712248267, '{"type":"visit_started","visit":62,"step":"count","crc":"83610719"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574973, 1798712248275, '{"type":"visit_finished","visit":62,"output":null,"patch":[{"op":"append","key":"log","value":61}],"next":{"goto":["count"]},"crc":"83c2e44d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574974, 1798712248275, '{"type":"visit_started","visit":63,"step":"count","crc":"2d099688"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574975, 1798712248279, '{"type":"visit_finished","visit":63,"output":null,"patch":[{"op":"append","key":"log","value":62}],"next":{"goto":["count"]},"crc":"c5cdb85e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574976, 1798712248279, '{"type":"visit_started","visit":64,"step":"count","crc":"d0f06efd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574977, 1798712248287, '{"type":"visit_finished","visit":64,"output":null,"patch":[{"op":"append","key":"log","value":63}],"next":{"goto":["count"]},"crc":"624cefc4"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574978, 1798712248287, '{"type":"visit_started","visit":65,"step":"count","crc":"7e98ff6c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574979, 1798712248295, '{"type":"visit_finished","visit":65,"output":null,"patch":[{"op":"append","key":"log","value":64}],"next":{"goto":["count"]},"crc":"732dd106"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574980, 1798712248295, '{"type":"visit_started","visit":66,"step":"count","crc":"57504b9e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574981, 1798712248307, '{"type":"visit_finished","visit":66,"output":null,"patch":[{"op":"append","key":"log","value":65}],"next":{"goto":["count"]},"crc":"ee5257e2"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574982, 1798712248307, '{"type":"visit_started","visit":67,"step":"count","crc":"f938da0f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574983, 1798712248315, '{"type":"visit_finished","visit":67,"output":null,"patch":[{"op":"append","key":"log","value":66}],"next":{"goto":["count"]},"crc":"a85d0bf1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574984, 1798712248315, '{"type":"visit_started","visit":68,"step":"count","crc":"77d2bd35"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574985, 1798712248323, '{"type":"visit_finished","visit":68,"output":null,"patch":[{"op":"append","key":"log","value":67}],"next":{"goto":["count"]},"crc":"7a21fe97"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574986, 1798712248323, '{"type":"visit_started","visit":69,"step":"count","crc":"d9ba2ca4"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574987, 1798712248331, '{"type":"visit_finished","visit":69,"output":null,"patch":[{"op":"append","key":"log","value":68}],"next":{"goto":["count"]},"crc":"c59c05f7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574988, 1798712248331, '{"type":"visit_started","visit":70,"step":"count","crc":"8367e939"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574989, 1798712248339, '{"type":"visit_finished","visit":70,"output":null,"patch":[{"op":"append","key":"log","value":69}],"next":{"goto":["count"]},"crc":"f03822ca"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574990, 1798712248339, '{"type":"visit_started","visit":71,"step":"count","crc":"2d0f78a8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574991, 1798712248347, '{"type":"visit_finished","visit":71,"output":null,"patch":[{"op":"append","key":"log","value":70}],"next":{"goto":["count"]},"crc":"e284ea3b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574992, 1798712248347, '{"type":"visit_started","visit":72,"step":"count","crc":"04c7cc5a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574993, 1798712248355, '{"type":"visit_finished","visit":72,"output":null,"patch":[{"op":"append","key":"log","value":71}],"next":{"goto":["count"]},"crc":"7ffb6cdf"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574994, 1798712248355, '{"type":"visit_started","visit":73,"step":"count","crc":"aaaf5dcb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574995, 1798712248359, '{"type":"visit_finished","visit":73,"output":null,"patch":[{"op":"append","key":"log","value":72}],"next":{"goto":["count"]},"crc":"39f430cc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574996, 1798712248359, '{"type":"visit_started","visit":74,"step":"count","crc":"5756a5be"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574997, 1798712248367, '{"type":"visit_finished","visit":74,"output":null,"patch":[{"op":"append","key":"log","value":73}],"next":{"goto":["count"]},"crc":"9e756756"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574998, 1798712248367, '{"type":"visit_started","visit":75,"step":"count","crc":"f93e342f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834574999, 1798712248375, '{"type":"visit_finished","visit":75,"output":null,"patch":[{"op":"append","key":"log","value":74}],"next":{"goto":["count"]},"crc":"8f145994"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575000, 1798712248375, '{"type":"visit_started","visit":76,"step":"count","crc":"d0f680dd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575001, 1798712248379, '{"type":"visit_finished","visit":76,"output":null,"patch":[{"op":"append","key":"log","value":75}],"next":{"goto":["count"]},"crc":"126bdf70"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575002, 1798712248380, '{"type":"visit_started","visit":77,"step":"count","crc":"7e9e114c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575003, 1798712248391, '{"type":"visit_finished","visit":77,"output":null,"patch":[{"op":"append","key":"log","value":76}],"next":{"goto":["count"]},"crc":"54648363"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575004, 1798712248391, '{"type":"visit_started","visit":78,"step":"count","crc":"f0747676"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575005, 1798712248395, '{"type":"visit_finished","visit":78,"output":null,"patch":[{"op":"append","key":"log","value":77}],"next":{"goto":["count"]},"crc":"86187605"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575006, 1798712248395, '{"type":"visit_started","visit":79,"step":"count","crc":"5e1ce7e7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575007, 1798712248401, '{"type":"visit_finished","visit":79,"output":null,"patch":[{"op":"append","key":"log","value":78}],"next":{"goto":["count"]},"crc":"39a58d65"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575008, 1798712248401, '{"type":"visit_started","visit":80,"step":"count","crc":"45e5daec"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575009, 1798712248415, '{"type":"visit_finished","visit":80,"output":null,"patch":[{"op":"append","key":"log","value":79}],"next":{"goto":["count"]},"crc":"543b9a52"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575010, 1798712248415, '{"type":"visit_started","visit":81,"step":"count","crc":"eb8d4b7d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575011, 1798712248427, '{"type":"visit_finished","visit":81,"output":null,"patch":[{"op":"append","key":"log","value":80}],"next":{"goto":["count"]},"crc":"f7b30692"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575012, 1798712248428, '{"type":"visit_started","visit":82,"step":"count","crc":"c245ff8f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575013, 1798712248435, '{"type":"visit_finished","visit":82,"output":null,"patch":[{"op":"append","key":"log","value":81}],"next":{"goto":["count"]},"crc":"6acc8076"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575014, 1798712248435, '{"type":"visit_started","visit":83,"step":"count","crc":"6c2d6e1e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575015, 1798712248443, '{"type":"visit_finished","visit":83,"output":null,"patch":[{"op":"append","key":"log","value":82}],"next":{"goto":["count"]},"crc":"2cc3dc65"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575016, 1798712248443, '{"type":"visit_started","visit":84,"step":"count","crc":"91d4966b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575017, 1798712248449, '{"type":"visit_finished","visit":84,"output":null,"patch":[{"op":"append","key":"log","value":83}],"next":{"goto":["count"]},"crc":"8b428bff"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575018, 1798712248449, '{"type":"visit_started","visit":85,"step":"count","crc":"3fbc07fa"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575019, 1798712248459, '{"type":"visit_finished","visit":85,"output":null,"patch":[{"op":"append","key":"log","value":84}],"next":{"goto":["count"]},"crc":"9a23b53d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575020, 1798712248459, '{"type":"visit_started","visit":86,"step":"count","crc":"1674b308"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575021, 1798712248467, '{"type":"visit_finished","visit":86,"output":null,"patch":[{"op":"append","key":"log","value":85}],"next":{"goto":["count"]},"crc":"075c33d9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575022, 1798712248467, '{"type":"visit_started","visit":87,"step":"count","crc":"b81c2299"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575023, 1798712248470, '{"type":"visit_finished","visit":87,"output":null,"patch":[{"op":"append","key":"log","value":86}],"next":{"goto":["count"]},"crc":"41536fca"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575024, 1798712248471, '{"type":"visit_started","visit":88,"step":"count","crc":"36f645a3"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575025, 1798712248480, '{"type":"visit_finished","visit":88,"output":null,"patch":[{"op":"append","key":"log","value":87}],"next":{"goto":["count"]},"crc":"932f9aac"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575026, 1798712248480, '{"type":"visit_started","visit":89,"step":"count","crc":"989ed432"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575027, 1798712248495, '{"type":"visit_finished","visit":89,"output":null,"patch":[{"op":"append","key":"log","value":88}],"next":{"goto":["count"]},"crc":"2c9261cc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575028, 1798712248495, '{"type":"visit_started","visit":90,"step":"count","crc":"c24311af"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575029, 1798712248499, '{"type":"visit_finished","visit":90,"output":null,"patch":[{"op":"append","key":"log","value":89}],"next":{"goto":["count"]},"crc":"193646f1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575030, 1798712248499, '{"type":"visit_started","visit":91,"step":"count","crc":"6c2b803e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575031, 1798712248503, '{"type":"visit_finished","visit":91,"output":null,"patch":[{"op":"append","key":"log","value":90}],"next":{"goto":["count"]},"crc":"0b8a8e00"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575032, 1798712248503, '{"type":"visit_started","visit":92,"step":"count","crc":"45e334cc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575033, 1798712248511, '{"type":"visit_finished","visit":92,"output":null,"patch":[{"op":"append","key":"log","value":91}],"next":{"goto":["count"]},"crc":"96f508e4"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575034, 1798712248511, '{"type":"visit_started","visit":93,"step":"count","crc":"eb8ba55d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575035, 1798712248519, '{"type":"visit_finished","visit":93,"output":null,"patch":[{"op":"append","key":"log","value":92}],"next":{"goto":["count"]},"crc":"d0fa54f7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575036, 1798712248519, '{"type":"visit_started","visit":94,"step":"count","crc":"16725d28"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575037, 1798712248527, '{"type":"visit_finished","visit":94,"output":null,"patch":[{"op":"append","key":"log","value":93}],"next":{"goto":["count"]},"crc":"777b036d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575038, 1798712248527, '{"type":"visit_started","visit":95,"step":"count","crc":"b81accb9"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575039, 1798712248535, '{"type":"visit_finished","visit":95,"output":null,"patch":[{"op":"append","key":"log","value":94}],"next":{"goto":["count"]},"crc":"661a3daf"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575040, 1798712248535, '{"type":"visit_started","visit":96,"step":"count","crc":"91d2784b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575041, 1798712248543, '{"type":"visit_finished","visit":96,"output":null,"patch":[{"op":"append","key":"log","value":95}],"next":{"goto":["count"]},"crc":"fb65bb4b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575042, 1798712248543, '{"type":"visit_started","visit":97,"step":"count","crc":"3fbae9da"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575043, 1798712248551, '{"type":"visit_finished","visit":97,"output":null,"patch":[{"op":"append","key":"log","value":96}],"next":{"goto":["count"]},"crc":"bd6ae758"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575044, 1798712248551, '{"type":"visit_started","visit":98,"step":"count","crc":"b1508ee0"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575045, 1798712248559, '{"type":"visit_finished","visit":98,"output":null,"patch":[{"op":"append","key":"log","value":97}],"next":{"goto":["count"]},"crc":"6f16123e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575046, 1798712248559, '{"type":"visit_started","visit":99,"step":"count","crc":"1f381f71"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575047, 1798712248563, '{"type":"visit_finished","visit":99,"output":null,"patch":[{"op":"append","key":"log","value":98}],"next":{"goto":["count"]},"crc":"d0abe95e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575048, 1798712248563, '{"type":"visit_started","visit":100,"step":"count","crc":"b5844c7a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575049, 1798712248579, '{"type":"visit_finished","visit":100,"output":null,"patch":[{"op":"append","key":"log","value":99}],"next":{"goto":["count"]},"crc":"153e1ddb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575050, 1798712248579, '{"type":"visit_started","visit":101,"step":"count","crc":"1becddeb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575051, 1798712248587, '{"type":"visit_finished","visit":101,"output":null,"patch":[{"op":"append","key":"log","value":100}],"next":{"goto":["count"]},"crc":"a3f2884c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575052, 1798712248587, '{"type":"visit_started","visit":102,"step":"count","crc":"32246919"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575053, 1798712248590, '{"type":"visit_finished","visit":102,"output":null,"patch":[{"op":"append","key":"log","value":101}],"next":{"goto":["count"]},"crc":"5b6feb87"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575054, 1798712248590, '{"type":"visit_started","visit":103,"step":"count","crc":"9c4cf888"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575055, 1798712248603, '{"type":"visit_finished","visit":103,"output":null,"patch":[{"op":"append","key":"log","value":102}],"next":{"goto":["count"]},"crc":"3e3eeb71"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575056, 1798712248603, '{"type":"visit_started","visit":104,"step":"count","crc":"61b500fd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575057, 1798712248611, '{"type":"visit_finished","visit":104,"output":null,"patch":[{"op":"append","key":"log","value":103}],"next":{"goto":["count"]},"crc":"71242a50"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575058, 1798712248611, '{"type":"visit_started","visit":105,"step":"count","crc":"cfdd916c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575059, 1798712248623, '{"type":"visit_finished","visit":105,"output":null,"patch":[{"op":"append","key":"log","value":104}],"next":{"goto":["count"]},"crc":"431b4877"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575060, 1798712248623, '{"type":"visit_started","visit":106,"step":"count","crc":"e615259e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575061, 1798712248627, '{"type":"visit_finished","visit":106,"output":null,"patch":[{"op":"append","key":"log","value":105}],"next":{"goto":["count"]},"crc":"bb862bbc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575062, 1798712248627, '{"type":"visit_started","visit":107,"step":"count","crc":"487db40f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575063, 1798712248629, '{"type":"visit_finished","visit":107,"output":null,"patch":[{"op":"append","key":"log","value":106}],"next":{"goto":["count"]},"crc":"ded72b4a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575064, 1798712248629, '{"type":"visit_started","visit":108,"step":"count","crc":"c697d335"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575065, 1798712248643, '{"type":"visit_finished","visit":108,"output":null,"patch":[{"op":"append","key":"log","value":107}],"next":{"goto":["count"]},"crc":"25b3a9fe"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575066, 1798712248643, '{"type":"visit_started","visit":109,"step":"count","crc":"68ff42a4"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575067, 1798712248647, '{"type":"visit_finished","visit":109,"output":null,"patch":[{"op":"append","key":"log","value":108}],"next":{"goto":["count"]},"crc":"b9500e7b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575068, 1798712248647, '{"type":"visit_started","visit":110,"step":"count","crc":"32228739"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575069, 1798712248650, '{"type":"visit_finished","visit":110,"output":null,"patch":[{"op":"append","key":"log","value":109}],"next":{"goto":["count"]},"crc":"be6adc61"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575070, 1798712248651, '{"type":"visit_started","visit":111,"step":"count","crc":"9c4a16a8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575071, 1798712248663, '{"type":"visit_finished","visit":111,"output":null,"patch":[{"op":"append","key":"log","value":110}],"next":{"goto":["count"]},"crc":"8f884875"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575072, 1798712248663, '{"type":"visit_started","visit":112,"step":"count","crc":"b582a25a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575073, 1798712248671, '{"type":"visit_finished","visit":112,"output":null,"patch":[{"op":"append","key":"log","value":111}],"next":{"goto":["count"]},"crc":"77152bbe"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575074, 1798712248671, '{"type":"visit_started","visit":113,"step":"count","crc":"1bea33cb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575075, 1798712248683, '{"type":"visit_finished","visit":113,"output":null,"patch":[{"op":"append","key":"log","value":112}],"next":{"goto":["count"]},"crc":"12442b48"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575076, 1798712248683, '{"type":"visit_started","visit":114,"step":"count","crc":"e613cbbe"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575077, 1798712248691, '{"type":"visit_finished","visit":114,"output":null,"patch":[{"op":"append","key":"log","value":113}],"next":{"goto":["count"]},"crc":"5d5eea69"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575078, 1798712248691, '{"type":"visit_started","visit":115,"step":"count","crc":"487b5a2f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575079, 1798712248703, '{"type":"visit_finished","visit":115,"output":null,"patch":[{"op":"append","key":"log","value":114}],"next":{"goto":["count"]},"crc":"6f61884e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575080, 1798712248703, '{"type":"visit_started","visit":116,"step":"count","crc":"61b3eedd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575081, 1798712248711, '{"type":"visit_finished","visit":116,"output":null,"patch":[{"op":"append","key":"log","value":115}],"next":{"goto":["count"]},"crc":"97fceb85"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575082, 1798712248711, '{"type":"visit_started","visit":117,"step":"count","crc":"cfdb7f4c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575083, 1798712248723, '{"type":"visit_finished","visit":117,"output":null,"patch":[{"op":"append","key":"log","value":116}],"next":{"goto":["count"]},"crc":"f2adeb73"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575084, 1798712248723, '{"type":"visit_started","visit":118,"step":"count","crc":"41311876"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575085, 1798712248731, '{"type":"visit_finished","visit":118,"output":null,"patch":[{"op":"append","key":"log","value":117}],"next":{"goto":["count"]},"crc":"09c969c7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575086, 1798712248731, '{"type":"visit_started","visit":119,"step":"count","crc":"ef5989e7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575087, 1798712248739, '{"type":"visit_finished","visit":119,"output":null,"patch":[{"op":"append","key":"log","value":118}],"next":{"goto":["count"]},"crc":"952ace42"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575088, 1798712248739, '{"type":"visit_started","visit":120,"step":"count","crc":"61b8dcbd"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575089, 1798712248747, '{"type":"visit_finished","visit":120,"output":null,"patch":[{"op":"append","key":"log","value":119}],"next":{"goto":["count"]},"crc":"b2245a3a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575090, 1798712248747, '{"type":"visit_started","visit":121,"step":"count","crc":"cfd04d2c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575091, 1798712248754, '{"type":"visit_finished","visit":121,"output":null,"patch":[{"op":"append","key":"log","value":120}],"next":{"goto":["count"]},"crc":"fb07083e"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575092, 1798712248754, '{"type":"visit_started","visit":122,"step":"count","crc":"e618f9de"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575093, 1798712248763, '{"type":"visit_finished","visit":122,"output":null,"patch":[{"op":"append","key":"log","value":121}],"next":{"goto":["count"]},"crc":"039a6bf5"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575094, 1798712248763, '{"type":"visit_started","visit":123,"step":"count","crc":"4870684f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575095, 1798712248775, '{"type":"visit_finished","visit":123,"output":null,"patch":[{"op":"append","key":"log","value":122}],"next":{"goto":["count"]},"crc":"66cb6b03"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575096, 1798712248775, '{"type":"visit_started","visit":124,"step":"count","crc":"b589903a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575097, 1798712248783, '{"type":"visit_finished","visit":124,"output":null,"patch":[{"op":"append","key":"log","value":123}],"next":{"goto":["count"]},"crc":"29d1aa22"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575098, 1798712248783, '{"type":"visit_started","visit":125,"step":"count","crc":"1be101ab"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575099, 1798712248791, '{"type":"visit_finished","visit":125,"output":null,"patch":[{"op":"append","key":"log","value":124}],"next":{"goto":["count"]},"crc":"1beec805"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575100, 1798712248791, '{"type":"visit_started","visit":126,"step":"count","crc":"3229b559"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575101, 1798712248799, '{"type":"visit_finished","visit":126,"output":null,"patch":[{"op":"append","key":"log","value":125}],"next":{"goto":["count"]},"crc":"e373abce"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575102, 1798712248800, '{"type":"visit_started","visit":127,"step":"count","crc":"9c4124c8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575103, 1798712248807, '{"type":"visit_finished","visit":127,"output":null,"patch":[{"op":"append","key":"log","value":126}],"next":{"goto":["count"]},"crc":"8622ab38"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575104, 1798712248807, '{"type":"visit_started","visit":128,"step":"count","crc":"12ab43f2"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575105, 1798712248811, '{"type":"visit_finished","visit":128,"output":null,"patch":[{"op":"append","key":"log","value":127}],"next":{"goto":["count"]},"crc":"7d46298c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575106, 1798712248811, '{"type":"visit_started","visit":129,"step":"count","crc":"bcc3d263"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575107, 1798712248813, '{"type":"visit_finished","visit":129,"output":null,"patch":[{"op":"append","key":"log","value":128}],"next":{"goto":["count"]},"crc":"e1a58e09"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575108, 1798712248813, '{"type":"visit_started","visit":130,"step":"count","crc":"e61e17fe"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575109, 1798712248831, '{"type":"visit_finished","visit":130,"output":null,"patch":[{"op":"append","key":"log","value":129}],"next":{"goto":["count"]},"crc":"e69f5c13"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575110, 1798712248831, '{"type":"visit_started","visit":131,"step":"count","crc":"4876866f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575111, 1798712248839, '{"type":"visit_finished","visit":131,"output":null,"patch":[{"op":"append","key":"log","value":130}],"next":{"goto":["count"]},"crc":"d77dc807"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575112, 1798712248839, '{"type":"visit_started","visit":132,"step":"count","crc":"61be329d"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575113, 1798712248842, '{"type":"visit_finished","visit":132,"output":null,"patch":[{"op":"append","key":"log","value":131}],"next":{"goto":["count"]},"crc":"2fe0abcc"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575114, 1798712248842, '{"type":"visit_started","visit":133,"step":"count","crc":"cfd6a30c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575115, 1798712248855, '{"type":"visit_finished","visit":133,"output":null,"patch":[{"op":"append","key":"log","value":132}],"next":{"goto":["count"]},"crc":"4ab1ab3a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575116, 1798712248855, '{"type":"visit_started","visit":134,"step":"count","crc":"322f5b79"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575117, 1798712248863, '{"type":"visit_finished","visit":134,"output":null,"patch":[{"op":"append","key":"log","value":133}],"next":{"goto":["count"]},"crc":"05ab6a1b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575118, 1798712248863, '{"type":"visit_started","visit":135,"step":"count","crc":"9c47cae8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575119, 1798712248871, '{"type":"visit_finished","visit":135,"output":null,"patch":[{"op":"append","key":"log","value":134}],"next":{"goto":["count"]},"crc":"3794083c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575120, 1798712248871, '{"type":"visit_started","visit":136,"step":"count","crc":"b58f7e1a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575121, 1798712248879, '{"type":"visit_finished","visit":136,"output":null,"patch":[{"op":"append","key":"log","value":135}],"next":{"goto":["count"]},"crc":"cf096bf7"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575122, 1798712248879, '{"type":"visit_started","visit":137,"step":"count","crc":"1be7ef8b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575123, 1798712248883, '{"type":"visit_finished","visit":137,"output":null,"patch":[{"op":"append","key":"log","value":136}],"next":{"goto":["count"]},"crc":"aa586b01"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575124, 1798712248883, '{"type":"visit_started","visit":138,"step":"count","crc":"950d88b1"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575125, 1798712248891, '{"type":"visit_finished","visit":138,"output":null,"patch":[{"op":"append","key":"log","value":137}],"next":{"goto":["count"]},"crc":"513ce9b5"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575126, 1798712248891, '{"type":"visit_started","visit":139,"step":"count","crc":"3b651920"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575127, 1798712248895, '{"type":"visit_finished","visit":139,"output":null,"patch":[{"op":"append","key":"log","value":138}],"next":{"goto":["count"]},"crc":"cddf4e30"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575128, 1798712248895, '{"type":"visit_started","visit":140,"step":"count","crc":"c68c6bb5"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575129, 1798712248903, '{"type":"visit_finished","visit":140,"output":null,"patch":[{"op":"append","key":"log","value":139}],"next":{"goto":["count"]},"crc":"aab9568c"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575130, 1798712248903, '{"type":"visit_started","visit":141,"step":"count","crc":"68e4fa24"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575131, 1798712248910, '{"type":"visit_finished","visit":141,"output":null,"patch":[{"op":"append","key":"log","value":140}],"next":{"goto":["count"]},"crc":"121988a8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575132, 1798712248910, '{"type":"visit_started","visit":142,"step":"count","crc":"412c4ed6"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575133, 1798712248913, '{"type":"visit_finished","visit":142,"output":null,"patch":[{"op":"append","key":"log","value":141}],"next":{"goto":["count"]},"crc":"ea84eb63"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575134, 1798712248913, '{"type":"visit_started","visit":143,"step":"count","crc":"ef44df47"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575135, 1798712248919, '{"type":"visit_finished","visit":143,"output":null,"patch":[{"op":"append","key":"log","value":142}],"next":{"goto":["count"]},"crc":"8fd5eb95"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575136, 1798712248919, '{"type":"visit_started","visit":144,"step":"count","crc":"12bd2732"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575137, 1798712248922, '{"type":"visit_finished","visit":144,"output":null,"patch":[{"op":"append","key":"log","value":143}],"next":{"goto":["count"]},"crc":"c0cf2ab4"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575138, 1798712248923, '{"type":"visit_started","visit":145,"step":"count","crc":"bcd5b6a3"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575139, 1798712248927, '{"type":"visit_finished","visit":145,"output":null,"patch":[{"op":"append","key":"log","value":144}],"next":{"goto":["count"]},"crc":"f2f04893"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575140, 1798712248927, '{"type":"visit_started","visit":146,"step":"count","crc":"951d0251"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575141, 1798712248929, '{"type":"visit_finished","visit":146,"output":null,"patch":[{"op":"append","key":"log","value":145}],"next":{"goto":["count"]},"crc":"0a6d2b58"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575142, 1798712248929, '{"type":"visit_started","visit":147,"step":"count","crc":"3b7593c0"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575143, 1798712248939, '{"type":"visit_finished","visit":147,"output":null,"patch":[{"op":"append","key":"log","value":146}],"next":{"goto":["count"]},"crc":"6f3c2bae"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575144, 1798712248939, '{"type":"visit_started","visit":148,"step":"count","crc":"b59ff4fa"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575145, 1798712248942, '{"type":"visit_finished","visit":148,"output":null,"patch":[{"op":"append","key":"log","value":147}],"next":{"goto":["count"]},"crc":"9458a91a"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575146, 1798712248943, '{"type":"visit_started","visit":149,"step":"count","crc":"1bf7656b"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575147, 1798712248947, '{"type":"visit_finished","visit":149,"output":null,"patch":[{"op":"append","key":"log","value":148}],"next":{"goto":["count"]},"crc":"08bb0e9f"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575148, 1798712248947, '{"type":"visit_started","visit":150,"step":"count","crc":"412aa0f6"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575149, 1798712248962, '{"type":"visit_finished","visit":150,"output":null,"patch":[{"op":"append","key":"log","value":149}],"next":{"goto":["ask"]},"crc":"6048c7e8"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575150, 1798712248962, '{"type":"visit_started","visit":151,"step":"ask","crc":"82692beb"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575151, 1798712248971, '{"type":"effect_requested","visit":151,"key":"try/ask","kind":"question","hash":"2fef93a5b050b9eeefb604cfe26e224f","request":{"prompt":"Go on?","schema":null},"crc":"d929f261"}', NULL);
INSERT INTO stepkeep.journal VALUES (55834575152, 1798712248971, '{"type":"gate_opened","gate":{"id":"g1","step":"ask","kind":"question","prompt":"Go on?","effect":{"visit":151,"key":"try/ask"}},"crc":"9a958d93"}', NULL);
INSERT INTO stepkeep.journal VALUES (60129542145, 1798712249332, '{"type":"run_started","version":3,"id":"fork","flow":"ask","input":{},"settings":{"mode":"ask","default_model":"openai:m","edition":"2"},"nonce":"5fafae58b9474420044010e6beda9828","state":{},"graph":[{"name":"ask","action":"ask","start":true}],"definition":{"file":"/tmp/tmpgafxs1fc/ask.yaml","texts":{"/tmp/tmpgafxs1fc/ask.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  steps: {ask: {start: true, ask: How many?, schema: {type: integer}}}\n"},"edition":"2"},"past":{"run":"question","recording":{"visits":[{"place":{"step":"ask"},"began":"2026-12-31T10:17:26.707Z","ended":null,"outcome":null}],"effects":[{"place":{"step":"ask"},"purpose":{"kind":"question","hash":"d4a911e2ff2d2c413dbf5211493cd7b7"},"request":{"prompt":"How many?","schema":{"type":"integer"}}}],"wrote":[]}},"started_by":["root","root"],"crc":"9f74a101"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509441, 1798712249449, '{"type":"run_started","version":3,"id":"in_doubt","flow":"clerk","input":{"message":"pay"},"settings":{"mode":"auto","default_model":"openai:m","edition":"2"},"nonce":"cb50cbc7e0991c239afcbadf3073bd3e","state":null,"graph":[{"name":"clerk","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/clerk.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n"},"edition":"2"},"started_by":["root"],"crc":"6e139c7d"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509442, 1798712249495, '{"type":"visit_started","visit":1,"step":"clerk","crc":"58f2fbba"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509443, 1798712249496, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"1a018f36329743c0a5d30bd5f3923094","request":{"system":"clerk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"5e828953"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509444, 1798712249496, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":544},"crc":"fa1a078a"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509445, 1798712249520, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"7d16cb13"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509446, 1798712249521, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"9500c285"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509447, 1798712249521, '{"type":"effect_started","visit":1,"key":"tool.1.0","crc":"4a1af3eb"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476737, 1798712249621, '{"type":"run_started","version":3,"id":"crashed","flow":"clerk","input":{"message":"pay"},"settings":{"mode":"auto","default_model":"openai:m","edition":"2"},"nonce":"a0b6ba936ce8faf0ab79265179dca1a0","state":null,"graph":[{"name":"clerk","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmpgafxs1fc/clerk.yaml","texts":{"/tmp/tmpgafxs1fc/clerk.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: clerk\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n"},"edition":"2"},"started_by":["root"],"crc":"5c5107c3"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476738, 1798712249660, '{"type":"visit_started","visit":1,"step":"clerk","crc":"58f2fbba"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476739, 1798712249661, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"1a018f36329743c0a5d30bd5f3923094","request":{"system":"clerk","messages":[{"role":"user","text":"pay"}],"tools":[{"name":"pay","description":"","parameters":{"type":"object","properties":{}}},{"name":"lookup","description":"","parameters":{"type":"object","properties":{}}}]},"crc":"5e828953"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476740, 1798712249661, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":544},"crc":"fa1a078a"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476741, 1798712249676, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"7d16cb13"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476742, 1798712249677, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"9500c285"}', NULL);
INSERT INTO stepkeep.journal VALUES (68719476743, 1798712249677, '{"type":"effect_started","visit":1,"key":"tool.1.0","crc":"4a1af3eb"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509448, 1798712264850, '{"type":"run_recovered","crc":"9bf338dd"}', NULL);
INSERT INTO stepkeep.journal VALUES (64424509449, 1798712264871, '{"type":"gate_opened","gate":{"id":"g1","step":"clerk","kind":"in_doubt","prompt":"`pay` may or may not have run: its process ended before the answer was recorded","idempotency_key":"10c57db22d0eefb1b9d79549bda683a6","effect":{"visit":1,"key":"tool.1.0"}},"crc":"d678af81"}', NULL);


--
-- Data for Name: lines; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.lines VALUES (1, 1, '{"run":"completed","turn":"022012fafe77/2/","time":"2026-12-31T10:17:25.044Z","content":{"type":"heard","text":"hello"}}');
INSERT INTO stepkeep.lines VALUES (1, 2, '{"run":"completed","turn":"022012fafe77/2/","time":"2026-12-31T10:17:25.059Z","content":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"hello\"}"}]}}}');
INSERT INTO stepkeep.lines VALUES (2, 3, '{"run":"completed","turn":"022012fafe77/2/tool.1.0/","time":"2026-12-31T10:17:25.059Z","content":{"type":"sent","text":"hello"}}');
INSERT INTO stepkeep.lines VALUES (3, 4, '{"run":"completed","turn":"022012fafe77/3/","time":"2026-12-31T10:17:25.072Z","content":{"type":"heard","text":"hello"}}');
INSERT INTO stepkeep.lines VALUES (3, 5, '{"run":"completed","turn":"022012fafe77/3/","time":"2026-12-31T10:17:25.083Z","content":{"type":"answered","text":"hello 2"}}');
INSERT INTO stepkeep.lines VALUES (2, 6, '{"run":"completed","turn":"022012fafe77/2/tool.1.0/","time":"2026-12-31T10:17:25.084Z","content":{"type":"replied","text":"hello 2"}}');
INSERT INTO stepkeep.lines VALUES (1, 7, '{"run":"completed","turn":"022012fafe77/2/","time":"2026-12-31T10:17:25.084Z","content":{"type":"result","number":1,"position":0,"result":{"text":"hello 2"}}}');
INSERT INTO stepkeep.lines VALUES (1, 8, '{"run":"completed","turn":"022012fafe77/2/","time":"2026-12-31T10:17:25.108Z","content":{"type":"answered","text":"hello 2 4"}}');
INSERT INTO stepkeep.lines VALUES (1, 9, '{"run":"role","turn":"dc40958db7f3/2/","time":"2026-12-31T10:17:26.165Z","content":{"type":"heard","text":"pay"}}');
INSERT INTO stepkeep.lines VALUES (1, 10, '{"run":"role","turn":"dc40958db7f3/2/","time":"2026-12-31T10:17:26.193Z","content":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"send_message","name":"send_message","arguments":"{\"to\": \"clerk\", \"message\": \"pay\"}"}]}}}');
INSERT INTO stepkeep.lines VALUES (2, 11, '{"run":"role","turn":"dc40958db7f3/2/tool.1.0/","time":"2026-12-31T10:17:26.198Z","content":{"type":"sent","text":"pay"}}');
INSERT INTO stepkeep.lines VALUES (3, 12, '{"run":"role","turn":"dc40958db7f3/3/","time":"2026-12-31T10:17:26.217Z","content":{"type":"heard","text":"pay"}}');
INSERT INTO stepkeep.lines VALUES (3, 13, '{"run":"role","turn":"dc40958db7f3/3/","time":"2026-12-31T10:17:26.240Z","content":{"type":"calls","number":1,"turn":{"model":"openai:m","text":"","calls":[{"id":"pay","name":"pay","arguments":"{}"}]}}}');


--
-- Data for Name: marks; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: owners; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.owners VALUES ('vm-20937-49d173b22b97', '00:00:15', '2026-12-31 10:17:44.486106+00', '{}');
INSERT INTO stepkeep.owners VALUES ('vm-20944-201c69322f80', '00:00:15', '2026-12-31 10:17:44.648309+00', '{}');


--
-- Data for Name: runs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.runs VALUES (5, 'tool', 'clerk', 'b1b965c729728b8bc0038f7abb707474', 'waiting', 1798712245792, 1798712245882, NULL, NULL, NULL, 1, 7, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (1, 'failed', 'clerk', 'b1b965c729728b8bc0038f7abb707474', 'failed', 1798712244684, 1798712244775, 1798712244782, NULL, NULL, 1, 7, false, NULL, NULL, 1, 'user', NULL, NULL, 1, -1);
INSERT INTO stepkeep.runs VALUES (10, 'event', 'event', '59eeaf3fbe9bff5e4e8c1a62ff2bdb8c', 'waiting', 1798712247111, 1798712247160, NULL, NULL, NULL, 1, 4, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (2, 'completed', 'team', '5b1c2856e1eeb067b9a2da635466ac04', 'completed', 1798712244923, 1798712245108, 1798712245117, NULL, NULL, 1, 32, false, '["user","t"]', NULL, 1, 'user', NULL, NULL, 2, -1);
INSERT INTO stepkeep.runs VALUES (6, 'role', 'team', '5b1c2856e1eeb067b9a2da635466ac04', 'waiting', 1798712246055, 1798712246240, NULL, NULL, NULL, 1, 24, true, '["user","t"]', 'holds', 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (3, 'budget', 'thrifty', '8ae45c17a184d53bde083599039709bb', 'waiting', 1798712245247, 1798712245344, NULL, NULL, NULL, 1, 10, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (7, 'behind', 'team', '5b1c2856e1eeb067b9a2da635466ac04', 'waiting', 1798712246396, 1798712246396, NULL, NULL, NULL, 0, 1, false, '["user","t"]', 'behind', 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (4, 'approval', 'clerk', 'b1b965c729728b8bc0038f7abb707474', 'waiting', 1798712245497, 1798712245581, NULL, NULL, NULL, 1, 7, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (9, 'children', 'parent', '77717b9d9c2feac070d224db00441f77', 'waiting', 1798712246885, 1798712246959, NULL, NULL, NULL, 1, 12, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (12, 'deadline', 'race', '0744a47464823391dd52652bedbc63f8', 'waiting', 1798712247567, 1798712247619, NULL, 1798712248619, NULL, 1, 5, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (15, 'in_doubt', 'clerk', 'b1b965c729728b8bc0038f7abb707474', 'waiting', 1798712249449, 1798712264871, NULL, NULL, NULL, 2, 9, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (13, 'checkpoint', 'long', 'dcef57f1c63c12daf3bd06c569c9bf79', 'waiting', 1798712247771, 1798712248971, NULL, NULL, NULL, 1, 304, true, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (11, 'mail', 'ask', 'ebedce17450f07636b97648f32777d1f', 'queued', 1798712247339, 1798712247401, NULL, NULL, NULL, 1, 4, false, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);
INSERT INTO stepkeep.runs VALUES (8, 'question', 'ask', 'ebedce17450f07636b97648f32777d1f', 'waiting', 1798712246648, 1798712246707, NULL, NULL, NULL, 1, 4, true, NULL, NULL, 1, 'user', NULL, 8, NULL, -1);
INSERT INTO stepkeep.runs VALUES (14, 'fork', 'ask', 'ebedce17450f07636b97648f32777d1f', 'queued', 1798712249332, 1798712249332, NULL, NULL, NULL, 0, 1, false, NULL, NULL, 1, 'user', 'question', 8, NULL, -1);
INSERT INTO stepkeep.runs VALUES (16, 'crashed', 'clerk', 'b1b965c729728b8bc0038f7abb707474', 'running', 1798712249621, 1798712249677, NULL, NULL, 'vm-20944-201c69322f80', 1, 7, false, NULL, NULL, 1, 'user', NULL, NULL, NULL, -1);


--
-- Data for Name: shares; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: stepkeep_formats; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.stepkeep_formats VALUES (1);
INSERT INTO stepkeep.stepkeep_formats VALUES (2);


--
-- Data for Name: stepkeep_functions; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.stepkeep_functions VALUES (2);


--
-- Data for Name: summaries; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: tallies; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: terms; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: uptime; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.uptime VALUES (true, '2026-12-31 10:17:24.709282+00');


--
-- Data for Name: writes; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Name: conversations_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.conversations_number_seq', 3, true);


--
-- Name: ends; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.ends', 2, true);


--
-- Name: inbox_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.inbox_number_seq', 1, true);


--
-- Name: lines_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.lines_number_seq', 13, true);


--
-- Name: runs_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.runs_number_seq', 16, true);


--
-- Name: blob_uses blob_uses_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.blob_uses
    ADD CONSTRAINT blob_uses_pkey PRIMARY KEY (run, hash);


--
-- Name: blobs blobs_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (hash);


--
-- Name: cache cache_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.cache
    ADD CONSTRAINT cache_pkey PRIMARY KEY (key);


--
-- Name: calls calls_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);


--
-- Name: checkpoints checkpoints_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (run);


--
-- Name: conversation_blobs conversation_blobs_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.conversation_blobs
    ADD CONSTRAINT conversation_blobs_pkey PRIMARY KEY (conversation, hash);


--
-- Name: conversations conversations_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (number);


--
-- Name: conversations conversations_user_topic_owner_remote_key; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.conversations
    ADD CONSTRAINT conversations_user_topic_owner_remote_key UNIQUE ("user", topic, owner, remote);


--
-- Name: daily_usage daily_usage_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.daily_usage
    ADD CONSTRAINT daily_usage_pkey PRIMARY KEY (day, flow, model, "user");


--
-- Name: gate_summaries gate_summaries_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.gate_summaries
    ADD CONSTRAINT gate_summaries_pkey PRIMARY KEY (rank);


--
-- Name: gates gates_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.gates
    ADD CONSTRAINT gates_pkey PRIMARY KEY (run, gate);


--
-- Name: inbox inbox_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (run, number);


--
-- Name: items items_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (namespace, key);


--
-- Name: journal journal_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY ("position");


--
-- Name: lines lines_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (conversation, number);


--
-- Name: marks marks_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (key);


--
-- Name: owners owners_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (name);


--
-- Name: runs runs_id_key; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.runs
    ADD CONSTRAINT runs_id_key UNIQUE (id);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (number);


--
-- Name: shares shares_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.shares
    ADD CONSTRAINT shares_pkey PRIMARY KEY (key, id);


--
-- Name: stepkeep_formats stepkeep_formats_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.stepkeep_formats
    ADD CONSTRAINT stepkeep_formats_pkey PRIMARY KEY (format);


--
-- Name: summaries summaries_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (run);


--
-- Name: tallies tallies_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (key);


--
-- Name: terms terms_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (term, run);


--
-- Name: uptime uptime_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.uptime
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (only_row);


--
-- Name: writes writes_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.writes
    ADD CONSTRAINT writes_pkey PRIMARY KEY (run, seq);


--
-- Name: blob_uses_by_hash; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX blob_uses_by_hash ON stepkeep.blob_uses USING btree (hash);


--
-- Name: cache_by_expiry; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX cache_by_expiry ON stepkeep.cache USING btree (expires);


--
-- Name: cache_by_run; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX cache_by_run ON stepkeep.cache USING btree (run);


--
-- Name: calls_open; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX calls_open ON stepkeep.calls USING btree (pool, asked) WHERE (result IS NULL);


--
-- Name: conversation_blobs_by_hash; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX conversation_blobs_by_hash ON stepkeep.conversation_blobs USING btree (hash);


--
-- Name: gate_summaries_by_run; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX gate_summaries_by_run ON stepkeep.gate_summaries USING btree (run);


--
-- Name: items_by_expiry; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX items_by_expiry ON stepkeep.items USING btree (expires) WHERE (expires IS NOT NULL);


--
-- Name: items_by_user; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX items_by_user ON stepkeep.items USING btree ("user") WHERE ("user" IS NOT NULL);


--
-- Name: runs_at_gates; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_at_gates ON stepkeep.runs USING btree (number) WHERE gated;


--
-- Name: runs_at_topics; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_at_topics ON stepkeep.runs USING btree (queue, place, number) WHERE (place IS NOT NULL);


--
-- Name: runs_by_alarm; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_alarm ON stepkeep.runs USING btree (wake_at) WHERE (wake_at IS NOT NULL);


--
-- Name: runs_by_end; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_end ON stepkeep.runs USING btree (flow, end_number) WHERE (end_number IS NOT NULL);


--
-- Name: runs_by_family; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_family ON stepkeep.runs USING btree (family) WHERE (family IS NOT NULL);


--
-- Name: runs_by_flow; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_flow ON stepkeep.runs USING btree (flow, number);


--
-- Name: runs_by_needs; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_needs ON stepkeep.runs USING btree (needs, COALESCE(wake_at, ('-1'::integer)::bigint), number) WHERE ((status = 'queued'::text) OR (wake_at IS NOT NULL));


--
-- Name: runs_by_original; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_original ON stepkeep.runs USING btree (original, number) WHERE (original IS NOT NULL);


--
-- Name: runs_by_owner; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_owner ON stepkeep.runs USING btree (owner) WHERE (owner IS NOT NULL);


--
-- Name: runs_by_status; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_status ON stepkeep.runs USING btree (status, number);


--
-- Name: runs_by_user; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_user ON stepkeep.runs USING btree ("user", number);


--
-- Name: runs_to_index; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_to_index ON stepkeep.runs USING btree (number) WHERE (indexed <> claims);


--
-- Name: shares_by_id; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX shares_by_id ON stepkeep.shares USING btree (id);


--
-- Name: writes_by_place; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX writes_by_place ON stepkeep.writes USING btree (family, place);


--
-- Name: writes_by_request; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX writes_by_request ON stepkeep.writes USING btree (family, request);


--
-- PostgreSQL database dump complete
--


