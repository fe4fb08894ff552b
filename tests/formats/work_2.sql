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

INSERT INTO stepkeep.blob_uses VALUES (2, '4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43');
INSERT INTO stepkeep.blob_uses VALUES (3, '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.blob_uses VALUES (4, '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.blob_uses VALUES (5, '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.blob_uses VALUES (6, '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.blob_uses VALUES (7, '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.blob_uses VALUES (4, 'efb5cbd6a6beaf6fa5f47caed51afe38b81caf03cad1f7d51d25928c057dae26');


--
-- Data for Name: blobs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.blobs VALUES ('4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43', '"iVBORw0KGgoAAAANSUhEUgAAABQAAAAUCAIAAAAC64paAAAEz0lEQVR4nAHEBDv7AM0HLNi+b59irEwJwoIG5+NVlKprNC9dCjpeSEL6tCj3YubiguXBZXx4w6lns2cR6zkGp8hgPXHUCeelTQCHvcH3BEICeq8fqVt/hliVeN9D5BMWeujZ3Os3digzgRpxpyNzhiZIL2HGI3lifMEk1EYYPG5NnqGlpcwA9y4hQMMEvfxqIeXoEhdWiDXUl/shK4a0nmVqzwZBFpoLWfTmKUOfJdnUZU/sjUgZ+0DWurLI4BIcRBrmABSnuNkqkhmvHs6HVFdY3nge80+P9I3HGYcRklqi4iVvVUTyULkWY5y/yfKjvBe76UinWDTBg3P3BDFyjQAGUB16E1pUcZ7zhN2abneFw5+vQgKO8Q+6TRbO5oMg66aOd4xJnX7qqDyYAzyq4BfskD640TcQ17FMGWYAFivTtUwKKdPQ4/jIgRYMq+VrEaBF5UoAnUmlnH8eW3569PvTKjcb3iJYSFVq8XA+eonzusqXQFPr6iG0AOgz197MvB8QzMXpME/BwepPYkiRLpbBOPfuFT1sBajN0rew9zODeiR9K53NwWMBi0QirnLD7VkX0RiYFACexEP+IhnvUWC4BeDWZQiCjhF7/4syzu4C5kF9ETfrG+udK0232R+NA+uESn014bRJmPMfahYljDojL1UAbuaA0PuOGOzBBlCKXAkFNHIfvvZHQafMkl9qmqdFF4x3Em6WDuijSQXN6nFtM3UXbUGmmCF4Rcyl4YhiAHz7KVFy3V2TCLz6PcwIU0pUBRIvJvN7MOSsS9K1gc0vXOFwCOaz3py4dTb7d9QaqDMLk0J87/15PZKvEQCguv4WetrArbhU8sGrY1Yh6wV04DjuSCbIsmLs5mnkCSh5q9dYJ4sUdqzu5ajRBrN7IU/sSv5Q1LnBZIoAC8D5rkL6K2T9VX7W8XONtFB6SoY99Y9GJwmUhSXmxs9v10k8k+l32YRuFzcGRiHlBgjyrdA1/ZaQdETTAHTKI/NBUl9rcuRmlEE3dEaBGlhzxakeflDXBamaeSWk8cAK/836QbPQqLzqDYaC+1paF8uacHxbcGUWFQD18wZThlrfnJ+Phx10m4d8DIdKlgdWUaE2SdRVAgFX2A6rvDAtlTc+XkYmBLLgQrt/vmJFUoP8HQi2kLQAFBpwODhWP184ymnLgLGkK90WIVUY7hZtQ67f0EXY6w8NasEZY3R6yPq/dyVfbPbaBouaskeLATixdZQLAMTLLtFp4uiS/VlbojLP9uiewb/vrTLBiFjYJ5rsFjuu/3XxEuiZ1QYyi9sfsFqPoiXjQjCA/jibX4aA1AAfp3GT1lykHtVMJmSxoW4Xvn3BXhXUdtWhIwP7NDO1HRP9UAlEUgKbd/iJBWS20DFBJQb2/UN/+CpSWi8Ae0bWt/qXtx+JDq96mlfoNVHYJrqbuv3MZkKjD/g13e+0sumtMxTVBR0DU4sVW/Vs2qPfnh3r+xlqt/3VACIcikJJzesReUSIOI+8bBKY7Jylf14STZjdrFnpMaJvZVApLj96oA9uUu6AhumVdwq5FApuPLOYcPnVGQAA1wazgfr8/EitKmQu+wgzxReYQr5Hyls3q4bnywZKuwIWYHjCkZzW6Gj95vajIevvWdyRMmlfK31GnLKT0k7pX5wI/QAAAABJRU5ErkJggg=="');
INSERT INTO stepkeep.blobs VALUES ('794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9', '"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  concurrency: {key: \"{{ input.message }}\"}\n  tools:\n    - {type: http, name: hold, method: POST, endpoint: \"${API}/hold\", undo: {tool: release, args: {n: \"{{ args.n }}\"}}}\n    - {type: http, name: release, method: POST, endpoint: \"${API}/release\"}\n    - type: http\n      name: pay\n      method: POST\n      endpoint: \"${API}/pay\"\n      headers: {authorization: \"{{ secrets.bank }}\"}\n      once: \"{{ args.n }}\"\n      rate_limit: 100/s\n  steps:\n    hold: {start: true, tool: hold, args: {n: \"{{ input.message }}\"}}\n    check: {listen: hold, approve: Pay?, approvers: {group: finance, count: 2}}\n    pay: {listen: check, tool: pay, args: {n: \"{{ input.message }}\"}}\n"');
INSERT INTO stepkeep.blobs VALUES ('efb5cbd6a6beaf6fa5f47caed51afe38b81caf03cad1f7d51d25928c057dae26', '"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  concurrency: {key: \"{{ input.message }}\"}\n  tools:\n    - {type: http, name: hold, method: POST, endpoint: \"${API}/hold\", undo: {tool: release, args: {n: \"{{ args.n }}\"}}}\n    - {type: http, name: release, method: POST, endpoint: \"${API}/release\"}\n    - type: http\n      name: pay\n      method: POST\n      endpoint: \"${API}/pay\"\n      headers: {authorization: \"{{ secrets.bank }}\"}\n      once: \"{{ args.n }}\"\n      rate_limit: 100/s\n  steps:\n    hold: {start: true, tool: hold, args: {n: \"{{ input.message }}\"}}\n    review: {listen: hold, approve: Pay?, approvers: {group: finance, count: 2}}\n    pay: {listen: review, tool: pay, args: {n: \"{{ input.message }}\"}}\n"');


--
-- Data for Name: cache; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: calls; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: checkpoints; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: conversation_blobs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.conversation_blobs VALUES (1, '4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43');


--
-- Data for Name: conversations; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.conversations VALUES (1, 'cy', 't', 'friend', 'cy');


--
-- Data for Name: daily_usage; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.daily_usage VALUES (20818, 'payment', '', 'user', 5, 0, 0, 0, 0, 0, 0, 1, 317);
INSERT INTO stepkeep.daily_usage VALUES (20818, 'friend', '', 'cy', 2, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO stepkeep.daily_usage VALUES (20818, 'friend', 'openai:m', 'cy', 0, 0, 3, 3, 30, 15, 0, 0, 0);


--
-- Data for Name: gate_summaries; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.gate_summaries VALUES ('17fffffffffffffff000001a2cb9b1dbf000000000000000700000001', 7, 1, '["a", "again", "batch", "check", "first", "message", "pay", "payment", "#a5897c766aa0b128", "#4aaa5ed57b27bece"]', '{"run":"again","gate":"g1","eligibility":{"approvers":{"group":"finance","count":2},"user":"user","started_by":["root"],"voted":[]}}');
INSERT INTO stepkeep.gate_summaries VALUES ('17fffffffffffffff000001a2cb9b1ceb000000000000000600000001', 6, 1, '["batch", "c", "check", "first", "held", "message", "pay", "payment", "#a5897c766aa0b128", "#4aaa5ed57b27bece"]', '{"run":"held","gate":"g1","eligibility":{"approvers":{"group":"finance","count":2},"user":"user","started_by":["root"],"voted":[]}}');
INSERT INTO stepkeep.gate_summaries VALUES ('17fffffffffffffff000001a2cb9b1b4f000000000000000400000001', 4, 1, '["b", "batch", "first", "message", "pay", "payment", "review", "voted", "#a5897c766aa0b128", "#4aaa5ed57b27bece"]', '{"run":"voted","gate":"g1","eligibility":{"approvers":{"group":"finance","count":2},"user":"user","started_by":["root"],"voted":["ann"]}}');


--
-- Data for Name: gates; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.gates VALUES (4, 1);
INSERT INTO stepkeep.gates VALUES (6, 1);
INSERT INTO stepkeep.gates VALUES (7, 1);


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: items; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.items VALUES ('memory/43b487a0d71b4d1e482c89cc91eebce2', 'mb7d6b7b509', '{"id":"mb7d6b7b509","agent":"friend","user":"cy","text":"Lives in Graz","run":"remembered","time":"2026-12-31T10:17:48.385Z"}', 'cy', NULL);
INSERT INTO stepkeep.items VALUES ('usage', 'd3042edd21b90d6daa141bdf605485d0', '{"slots":[],"windows":{"1000":{"sent":[[1798712269370,1]],"last_turn":"1970-01-01T00:00:00.000Z","expected":"2026-12-31T10:17:49.375Z"}}}', NULL, NULL);
INSERT INTO stepkeep.items VALUES ('key', '6ef63478b3d918570988482d15b16b20', '{"run":"paid","run_mark":"55826622bf8d/","user":"user","call":"521a6d43800a4b4b3c6af10eb165d059","effect":{"visit":3,"key":"try/tool"},"scope":0,"arguments":"aeaa497e2571838c674835ef5dad4766","claims":0,"state":{"done":{"output":"ok"}}}', 'user', NULL);
INSERT INTO stepkeep.items VALUES ('secrets', 'voted', 'e52842ad.MMp96M4N0wxBg9iFJdbE8IqxBHE4Si5aUK1GIrGj-Rc6VKIMRZg09QPcoAgCSbRpHR4JPy2TAQ', 'user', NULL);
INSERT INTO stepkeep.items VALUES ('secrets', 'behind', 'e52842ad.e5pA71bcCHAtOK3gZ3Hi9Qc3Pmsm8fLeVfZqwsx6hdL7hjsLg711fjA3lWth5ckKgNXd2zmnAA', 'user', NULL);
INSERT INTO stepkeep.items VALUES ('secrets', 'held', 'e52842ad.Aq9axPBpbo3Mwq3Rar30G_dosbxUvRTu3IP5U9QhHCPeXFMoo9-o7XvAFTfh6qd2U8sHSr8f8A', 'user', NULL);
INSERT INTO stepkeep.items VALUES ('secrets', 'again', 'e52842ad.-2Dk_6h6OKb4k7U3uKU0JAbLToCt4llEY_a54Y2H41OzhAWzfu9sPMZhO4iBtV9A9tIbdeRraw', 'user', NULL);
INSERT INTO stepkeep.items VALUES ('tokens', 'dee', '{"hash":"eff9fc1d8d7d081f5ca17f164d3f2f717854dc67d456b8965378530305d551a1","name":"dee","role":"approver","groups":["finance"],"flows":null,"created_at":"2026-12-31T10:17:50.889Z","expires_at":null,"context":null,"secrets":null}', NULL, NULL);


--
-- Data for Name: journal; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.journal VALUES (4294967297, 1798712268261, '{"type":"run_started","version":3,"id":"remembered","flow":"friend","input":{"message":"remember"},"settings":{"mode":"ask","default_model":"openai:m","user":"cy","edition":"2"},"nonce":"0475a284b8b84eed8929c71ba454c1f0","state":null,"graph":[{"name":"friend","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmp22p86y4c/friend.yaml","texts":{"/tmp/tmp22p86y4c/friend.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: friend\n  tools: [{type: memory}]\n"},"edition":"2"},"started_by":["root"],"crc":"99a0f34a"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967298, 1798712268325, '{"type":"visit_started","visit":1,"step":"friend","crc":"efbce203"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967299, 1798712268327, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"15f73be42aaa2456afd58194a14c9fba","request":{"system":"friend","messages":[{"role":"user","text":"remember"}],"tools":[{"name":"remember","description":"Keeps one fact about this user for later conversations. Write it so that it stands alone.","parameters":{"type":"object","properties":{"text":{"type":"string","maxLength":2000}},"required":["text"],"additionalProperties":false}},{"name":"recall","description":"Finds what you have kept about this user. Use it before you ask them something again.","parameters":{"type":"object","properties":{"query":{"type":"string","maxLength":2000}},"required":["query"],"additionalProperties":false}},{"name":"forget","description":"Deletes a memory that is wrong or out of date.","parameters":{"type":"object","properties":{"id":{"type":"string","maxLength":2000}},"required":["id"],"additionalProperties":false}}]},"crc":"824c39cc"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967300, 1798712268327, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":723},"crc":"1bdf2574"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967301, 1798712268367, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"","calls":[{"id":"remember","name":"remember","arguments":"{\"text\": \"Lives in Graz\"}"}]},"usage":{"input_tokens":10,"output_tokens":5},"crc":"6fa8c44e"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967302, 1798712268368, '{"type":"effect_requested","visit":1,"key":"tool.1.0","kind":"tool","name":"remember","hash":"9ffeab1d3cda272a4bb7181987927ebb","effect":"write","idempotent_write":true,"request":{"text":"Lives in Graz"},"crc":"8fcc536c"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967303, 1798712268368, '{"type":"effect_started","visit":1,"key":"tool.1.0","crc":"4a1af3eb"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967304, 1798712268399, '{"type":"effect_finished","visit":1,"key":"tool.1.0","output":{"id":"mb7d6b7b509"},"crc":"383b6d75"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967305, 1798712268400, '{"type":"effect_requested","visit":1,"key":"model.2","kind":"model","name":"openai:m","hash":"018a1ec21b259bf9bf78f8c26eaf49cd","request":{"messages":[{"role":"tool","results":[{"text":"{\"id\":\"mb7d6b7b509\"}"}]}]},"crc":"2783e17d"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967306, 1798712268400, '{"type":"effect_started","visit":1,"key":"model.2","reserved":{"tokens":749},"crc":"e763b66b"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967307, 1798712268417, '{"type":"effect_finished","visit":1,"key":"model.2","output":{"model":"openai:m","text":"{\"id\":\"mb7d6b7b509\"}"},"usage":{"input_tokens":10,"output_tokens":5},"crc":"ef63eacb"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967308, 1798712268418, '{"type":"visit_finished","visit":1,"output":"{\"id\":\"mb7d6b7b509\"}","crc":"b9d5bea9"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967309, 1798712268418, '{"type":"run_completed","output":"{\"id\":\"mb7d6b7b509\"}","crc":"e23a800c"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934593, 1798712268579, '{"type":"run_started","version":3,"id":"seen","flow":"friend","input":{"message":"look","attachments":[{"$attachment":"4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43","name":"scan.png","media_type":"image/png","size":1288,"width":20,"height":20}]},"settings":{"mode":"ask","default_model":"openai:m","user":"cy","topic":"t","edition":"2"},"nonce":"fb34abaed49375b86265c04dbaf94e9b","state":null,"graph":[{"name":"friend","action":"agent","start":true,"stream":true}],"definition":{"file":"/tmp/tmp22p86y4c/friend.yaml","texts":{"/tmp/tmp22p86y4c/friend.yaml":"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: friend\n  tools: [{type: memory}]\n"},"edition":"2"},"started_by":["root"],"crc":"2cb1e042"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934594, 1798712268650, '{"type":"visit_started","visit":1,"step":"friend","crc":"efbce203"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934595, 1798712268656, '{"type":"effect_requested","visit":1,"key":"history","kind":"history","name":"history","hash":"1912f518b688864d202884cf6f469945","request":null,"crc":"860ba328"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934596, 1798712268656, '{"type":"effect_finished","visit":1,"key":"history","output":{"stored_lines":0,"last_turn":null,"own_lines":0,"under_way":[],"digest":"5e0712cdc961e54aa73886cb9834dee5","turns":0,"cut":0,"outside":0},"crc":"69c6d10f"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934597, 1798712268656, '{"type":"line_added","owner":"friend","remote":"cy","visit":1,"part":"","line":{"type":"heard","text":"look","attachments":[{"$attachment":"4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43","name":"scan.png","media_type":"image/png","size":1288,"width":20,"height":20}]},"crc":"5c92a90e"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934598, 1798712268657, '{"type":"effect_requested","visit":1,"key":"model.1","kind":"model","name":"openai:m","hash":"62b575aa9f5f87fb09c9d3ce9c11a74b","request":{"system":"friend","messages":[{"role":"user","text":"look\n[Attached: scan.png]","attachments":[{"$attachment":"4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43","name":"scan.png","media_type":"image/png","size":1288,"width":20,"height":20}]}],"tools":[{"name":"remember","description":"Keeps one fact about this user for later conversations. Write it so that it stands alone.","parameters":{"type":"object","properties":{"text":{"type":"string","maxLength":2000}},"required":["text"],"additionalProperties":false}},{"name":"recall","description":"Finds what you have kept about this user. Use it before you ask them something again.","parameters":{"type":"object","properties":{"query":{"type":"string","maxLength":2000}},"required":["query"],"additionalProperties":false}},{"name":"forget","description":"Deletes a memory that is wrong or out of date.","parameters":{"type":"object","properties":{"id":{"type":"string","maxLength":2000}},"required":["id"],"additionalProperties":false}}]},"crc":"2528099f"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934599, 1798712268657, '{"type":"effect_started","visit":1,"key":"model.1","reserved":{"tokens":814},"crc":"0ebb1dbc"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934600, 1798712268698, '{"type":"effect_finished","visit":1,"key":"model.1","output":{"model":"openai:m","text":"1 image"},"usage":{"input_tokens":10,"output_tokens":5},"crc":"25d6140c"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934601, 1798712268702, '{"type":"line_added","owner":"friend","remote":"cy","visit":1,"part":"","line":{"type":"answered","text":"1 image"},"crc":"eae565f3"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934602, 1798712268703, '{"type":"visit_finished","visit":1,"output":"1 image","crc":"e55a80aa"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934603, 1798712268703, '{"type":"run_completed","output":"1 image","crc":"35a5c6f8"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901889, 1798712268847, '{"type":"run_started","version":3,"id":"paid","flow":"payment","input":{"message":"A"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2","context":{"team":"a"},"labels":{"batch":"first"}},"nonce":"96a12d89aabe3f56a3d840d5be052baf","state":{},"graph":[{"name":"hold","action":"tool hold","start":true},{"name":"check","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["check"]}}],"definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"concurrency":{"key":"A","limit":1},"started_by":["root"],"secrets":{"names":["bank"],"key_id":"e52842ad"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9"]],"crc":"18a41f66"}', '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.journal VALUES (12884901890, 1798712268925, '{"type":"visit_started","visit":1,"step":"hold","crc":"ecf132aa"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901891, 1798712268926, '{"type":"effect_requested","visit":1,"key":"try/tool","kind":"tool","name":"hold","hash":"6e24ff5b5673e858fdf0c3e60dee4daa","effect":"destructive","once":true,"has_undo":true,"request":{"n":"A"},"crc":"184e3cfc"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901892, 1798712268926, '{"type":"effect_started","visit":1,"key":"try/tool","crc":"1e415c73"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901893, 1798712268948, '{"type":"effect_finished","visit":1,"key":"try/tool","output":"ok","crc":"9b03ad78"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901894, 1798712268948, '{"type":"undo_registered","visit":1,"key":"try/tool","requested":3,"ended":5,"step":"hold","tool":"hold","declared_in":"payment//hold @ /tmp/tmp22p86y4c/payment.yaml","arguments":{"n":"A"},"output":"ok","version":3,"crc":"c799e951"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901895, 1798712268948, '{"type":"visit_finished","visit":1,"output":"ok","crc":"a04f7b77"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901896, 1798712268948, '{"type":"visit_started","visit":2,"step":"check","crc":"995e20cf"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901897, 1798712268959, '{"type":"effect_requested","visit":2,"key":"try/approve","kind":"question","hash":"1f75543de9e6c0cd4ecd302dcdaf85d9","request":{"approve":"Pay?"},"crc":"01efd74d"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901898, 1798712268959, '{"type":"gate_opened","gate":{"id":"g1","step":"check","kind":"approval","prompt":"Pay?","approvers":{"group":"finance","count":2},"effect":{"visit":2,"key":"try/approve"}},"version":3,"crc":"0d53ff65"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901899, 1798712269146, '{"type":"gate_voted","gate":"g1","decision":"approve","by":"ann","verified":false,"at":"2026-12-31T10:17:49.088Z","version":3,"crc":"3cf900b0"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901900, 1798712269337, '{"type":"gate_decided","gate":"g1","decision":"approve","by":"bob","at":"2026-12-31T10:17:49.276Z","crc":"56721a6c"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901901, 1798712269337, '{"type":"effect_finished","visit":2,"key":"try/approve","output":{"by":["ann","bob"]},"crc":"17b8c43b"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901902, 1798712269337, '{"type":"visit_finished","visit":2,"output":{"by":["ann","bob"]},"crc":"201a1f04"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901903, 1798712269337, '{"type":"visit_started","visit":3,"step":"pay","crc":"4bfd68a3"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901904, 1798712269363, '{"type":"effect_requested","visit":3,"key":"try/tool","kind":"tool","name":"pay","hash":"6ca86236a60a58246d7ef69f2773e985","effect":"destructive","once":true,"request":{"n":"A"},"crc":"4fe81530"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901905, 1798712269387, '{"type":"effect_started","visit":3,"key":"try/tool","crc":"1b9537f0"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901906, 1798712269414, '{"type":"effect_finished","visit":3,"key":"try/tool","output":"ok","crc":"a3c6a06d"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901907, 1798712269414, '{"type":"visit_finished","visit":3,"output":"ok","crc":"08c9cae6"}', NULL);
INSERT INTO stepkeep.journal VALUES (12884901908, 1798712269416, '{"type":"run_completed","output":"ok","crc":"99510e1e"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869185, 1798712269552, '{"type":"run_started","version":3,"id":"voted","flow":"payment","input":{"message":"B"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2","context":{"team":"a"},"labels":{"batch":"first"}},"nonce":"251f54253dd0893330a02138dbd9a582","state":{},"graph":[{"name":"hold","action":"tool hold","start":true},{"name":"check","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["check"]}}],"definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"concurrency":{"key":"B","limit":1},"started_by":["root"],"secrets":{"names":["bank"],"key_id":"e52842ad"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9"]],"crc":"478f01fd"}', '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.journal VALUES (17179869186, 1798712269617, '{"type":"visit_started","visit":1,"step":"hold","crc":"ecf132aa"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869187, 1798712269618, '{"type":"effect_requested","visit":1,"key":"try/tool","kind":"tool","name":"hold","hash":"74deab0ae6dafe29b71ced8bc9044990","effect":"destructive","once":true,"has_undo":true,"request":{"n":"B"},"crc":"12422d54"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869188, 1798712269618, '{"type":"effect_started","visit":1,"key":"try/tool","crc":"1e415c73"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869189, 1798712269634, '{"type":"effect_finished","visit":1,"key":"try/tool","output":"ok","crc":"9b03ad78"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869190, 1798712269634, '{"type":"undo_registered","visit":1,"key":"try/tool","requested":3,"ended":5,"step":"hold","tool":"hold","declared_in":"payment//hold @ /tmp/tmp22p86y4c/payment.yaml","arguments":{"n":"B"},"output":"ok","version":3,"crc":"6291823d"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869191, 1798712269634, '{"type":"visit_finished","visit":1,"output":"ok","crc":"a04f7b77"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869192, 1798712269634, '{"type":"visit_started","visit":2,"step":"check","crc":"995e20cf"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869193, 1798712269647, '{"type":"effect_requested","visit":2,"key":"try/approve","kind":"question","hash":"1f75543de9e6c0cd4ecd302dcdaf85d9","request":{"approve":"Pay?"},"crc":"01efd74d"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869194, 1798712269647, '{"type":"gate_opened","gate":{"id":"g1","step":"check","kind":"approval","prompt":"Pay?","approvers":{"group":"finance","count":2},"effect":{"visit":2,"key":"try/approve"}},"version":3,"crc":"0d53ff65"}', NULL);
INSERT INTO stepkeep.journal VALUES (21474836481, 1798712269800, '{"type":"run_started","version":3,"id":"behind","flow":"payment","input":{"message":"B"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2","context":{"team":"a"},"labels":{"batch":"first"}},"nonce":"9a12ffbfb4b37aeccfe29bc527965fe7","state":{},"graph":[{"name":"hold","action":"tool hold","start":true},{"name":"check","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["check"]}}],"definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"concurrency":{"key":"B","limit":1},"started_by":["root"],"secrets":{"names":["bank"],"key_id":"e52842ad"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9"]],"crc":"055201b9"}', '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.journal VALUES (25769803777, 1798712269969, '{"type":"run_started","version":3,"id":"held","flow":"payment","input":{"message":"C"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2","context":{"team":"a"},"labels":{"batch":"first"}},"nonce":"fbe7543255b0438911933a121d8252e2","state":{},"graph":[{"name":"hold","action":"tool hold","start":true},{"name":"check","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["check"]}}],"definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"concurrency":{"key":"C","limit":1},"started_by":["root"],"secrets":{"names":["bank"],"key_id":"e52842ad"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9"]],"crc":"89597725"}', '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.journal VALUES (25769803778, 1798712270031, '{"type":"visit_started","visit":1,"step":"hold","crc":"ecf132aa"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803779, 1798712270032, '{"type":"effect_requested","visit":1,"key":"try/tool","kind":"tool","name":"hold","hash":"01f440e71037afdfe0dd78cf96c8ac16","effect":"destructive","once":true,"has_undo":true,"request":{"n":"C"},"crc":"55b9b451"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803780, 1798712270032, '{"type":"effect_started","visit":1,"key":"try/tool","crc":"1e415c73"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803781, 1798712270052, '{"type":"effect_finished","visit":1,"key":"try/tool","output":"ok","crc":"9b03ad78"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803782, 1798712270052, '{"type":"undo_registered","visit":1,"key":"try/tool","requested":3,"ended":5,"step":"hold","tool":"hold","declared_in":"payment//hold @ /tmp/tmp22p86y4c/payment.yaml","arguments":{"n":"C"},"output":"ok","version":3,"crc":"01965b19"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803783, 1798712270052, '{"type":"visit_finished","visit":1,"output":"ok","crc":"a04f7b77"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803784, 1798712270052, '{"type":"visit_started","visit":2,"step":"check","crc":"995e20cf"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803785, 1798712270059, '{"type":"effect_requested","visit":2,"key":"try/approve","kind":"question","hash":"1f75543de9e6c0cd4ecd302dcdaf85d9","request":{"approve":"Pay?"},"crc":"01efd74d"}', NULL);
INSERT INTO stepkeep.journal VALUES (25769803786, 1798712270059, '{"type":"gate_opened","gate":{"id":"g1","step":"check","kind":"approval","prompt":"Pay?","approvers":{"group":"finance","count":2},"effect":{"visit":2,"key":"try/approve"}},"version":3,"crc":"0d53ff65"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771073, 1798712270180, '{"type":"run_started","version":3,"id":"again","flow":"payment","input":{"message":"A"},"settings":{"mode":"ask","default_model":"openai:m","edition":"2","context":{"team":"a"},"labels":{"batch":"first"}},"nonce":"ca42c92558006a47d4182b188c8fc373","state":{},"graph":[{"name":"hold","action":"tool hold","start":true},{"name":"check","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["check"]}}],"definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"concurrency":{"key":"A","limit":1},"started_by":["root"],"secrets":{"names":["bank"],"key_id":"e52842ad"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9"]],"crc":"2b2e9e97"}', '794a89fd2a58df80453e619da85ee5a8a04c9f6b664abe880b3d63091bcc0ea9');
INSERT INTO stepkeep.journal VALUES (30064771074, 1798712270243, '{"type":"visit_started","visit":1,"step":"hold","crc":"ecf132aa"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771075, 1798712270243, '{"type":"effect_requested","visit":1,"key":"try/tool","kind":"tool","name":"hold","hash":"6e24ff5b5673e858fdf0c3e60dee4daa","effect":"destructive","once":true,"has_undo":true,"request":{"n":"A"},"crc":"184e3cfc"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771076, 1798712270243, '{"type":"effect_started","visit":1,"key":"try/tool","crc":"1e415c73"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771077, 1798712270261, '{"type":"effect_finished","visit":1,"key":"try/tool","output":"ok","crc":"9b03ad78"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771078, 1798712270261, '{"type":"undo_registered","visit":1,"key":"try/tool","requested":3,"ended":5,"step":"hold","tool":"hold","declared_in":"payment//hold @ /tmp/tmp22p86y4c/payment.yaml","arguments":{"n":"A"},"output":"ok","version":3,"crc":"c799e951"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771079, 1798712270261, '{"type":"visit_finished","visit":1,"output":"ok","crc":"a04f7b77"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771080, 1798712270261, '{"type":"visit_started","visit":2,"step":"check","crc":"995e20cf"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771081, 1798712270271, '{"type":"effect_requested","visit":2,"key":"try/approve","kind":"question","hash":"1f75543de9e6c0cd4ecd302dcdaf85d9","request":{"approve":"Pay?"},"crc":"01efd74d"}', NULL);
INSERT INTO stepkeep.journal VALUES (30064771082, 1798712270271, '{"type":"gate_opened","gate":{"id":"g1","step":"check","kind":"approval","prompt":"Pay?","approvers":{"group":"finance","count":2},"effect":{"visit":2,"key":"try/approve"}},"version":3,"crc":"0d53ff65"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869195, 1798712270468, '{"type":"gate_voted","gate":"g1","decision":"approve","by":"ann","verified":false,"at":"2026-12-31T10:17:50.422Z","version":3,"crc":"676946de"}', NULL);
INSERT INTO stepkeep.journal VALUES (17179869196, 1798712270631, '{"type":"run_upgraded","by":"root","definition":{"file":"/tmp/tmp22p86y4c/payment.yaml","texts":{"/tmp/tmp22p86y4c/payment.yaml":null},"edition":"2"},"edition":"2","graph":[{"name":"hold","action":"tool hold","start":true},{"name":"review","action":"approve","listen":{"any":["hold"]}},{"name":"pay","action":"tool pay","listen":{"any":["review"]}}],"state":{},"renames":{"check":"review"},"child_renames":{"check":"review"},"blobs":[["/definition/texts/~1tmp~1tmp22p86y4c~1payment.yaml","efb5cbd6a6beaf6fa5f47caed51afe38b81caf03cad1f7d51d25928c057dae26"]],"version":3,"crc":"e8319dcb"}', 'efb5cbd6a6beaf6fa5f47caed51afe38b81caf03cad1f7d51d25928c057dae26');


--
-- Data for Name: lines; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.lines VALUES (1, 1, '{"run":"seen","turn":"01c8f229c734/1/","time":"2026-12-31T10:17:48.656Z","content":{"type":"heard","text":"look","attachments":[{"$attachment":"4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43","name":"scan.png","media_type":"image/png","size":1288,"width":20,"height":20}]}}');
INSERT INTO stepkeep.lines VALUES (1, 2, '{"run":"seen","turn":"01c8f229c734/1/","time":"2026-12-31T10:17:48.702Z","content":{"type":"answered","text":"1 image"}}');


--
-- Data for Name: marks; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: owners; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: runs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.runs VALUES (7, 'again', 'payment', 'f4cc703959a320ef1d05486d7e3edf3d', 'waiting', 1798712270180, 1798712270271, NULL, NULL, NULL, 1, 10, true, '0c766a4e972418ee4f5ada98e7ceba20', 'holds', 1, 'user', NULL, NULL, NULL, 1);
INSERT INTO stepkeep.runs VALUES (6, 'held', 'payment', 'f4cc703959a320ef1d05486d7e3edf3d', 'waiting', 1798712269969, 1798712270059, NULL, NULL, NULL, 1, 10, true, '2fd466708b9bab465f0b5c125aa9c5db', 'holds', 1, 'user', NULL, NULL, NULL, 1);
INSERT INTO stepkeep.runs VALUES (5, 'behind', 'payment', 'f4cc703959a320ef1d05486d7e3edf3d', 'waiting', 1798712269800, 1798712269800, NULL, NULL, NULL, 0, 1, false, '774e643f11a91ab6db3a6e811f151e00', 'behind', 1, 'user', NULL, NULL, NULL, 0);
INSERT INTO stepkeep.runs VALUES (4, 'voted', 'payment', '03ac8ec5c4e9bedb5e7cde1d5eb46e2e upgraded', 'waiting', 1798712269552, 1798712270631, NULL, NULL, NULL, 3, 12, true, '774e643f11a91ab6db3a6e811f151e00', 'holds', 1, 'user', NULL, NULL, NULL, 3);
INSERT INTO stepkeep.runs VALUES (3, 'paid', 'payment', 'f4cc703959a320ef1d05486d7e3edf3d', 'completed', 1798712268847, 1798712269416, 1798712269424, NULL, NULL, 3, 20, false, '0c766a4e972418ee4f5ada98e7ceba20', NULL, 1, 'user', NULL, NULL, 3, 3);
INSERT INTO stepkeep.runs VALUES (2, 'seen', 'friend', '11c23aee4904f4196594c060b826a729', 'completed', 1798712268579, 1798712268703, 1798712268710, NULL, NULL, 1, 11, false, '["cy","t"]', NULL, 1, 'cy', NULL, NULL, 2, 1);
INSERT INTO stepkeep.runs VALUES (1, 'remembered', 'friend', '11c23aee4904f4196594c060b826a729', 'completed', 1798712268261, 1798712268418, 1798712268425, NULL, NULL, 1, 13, false, NULL, NULL, 1, 'cy', NULL, NULL, 1, 1);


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

INSERT INTO stepkeep.summaries VALUES (7, 10, '{"topic":null,"labels":{"batch":"first"},"about":"A","failure":null,"nano_usd":null,"has_unpriced_calls":false,"gates":{"g1":"2026-12-31T10:17:50.271Z"},"models":{}}', '["a", "again", "batch", "first", "message", "payment", "#68f98a5683a01709"]');
INSERT INTO stepkeep.summaries VALUES (6, 10, '{"topic":null,"labels":{"batch":"first"},"about":"C","failure":null,"nano_usd":null,"has_unpriced_calls":false,"gates":{"g1":"2026-12-31T10:17:50.059Z"},"models":{}}', '["batch", "c", "first", "held", "message", "payment", "#68f98a5683a01709"]');
INSERT INTO stepkeep.summaries VALUES (5, 1, '{"topic":null,"labels":{"batch":"first"},"about":"B","failure":null,"nano_usd":null,"has_unpriced_calls":false,"gates":{},"models":{}}', '["b", "batch", "behind", "first", "message", "payment", "#68f98a5683a01709"]');
INSERT INTO stepkeep.summaries VALUES (4, 12, '{"topic":null,"labels":{"batch":"first"},"about":"B","failure":null,"nano_usd":null,"has_unpriced_calls":false,"gates":{"g1":"2026-12-31T10:17:49.647Z"},"models":{}}', '["b", "batch", "first", "message", "payment", "voted", "#68f98a5683a01709"]');
INSERT INTO stepkeep.summaries VALUES (3, 20, '{"topic":null,"labels":{"batch":"first"},"about":"A","failure":null,"nano_usd":null,"has_unpriced_calls":false,"gates":{},"models":{}}', '["a", "batch", "first", "message", "paid", "payment", "#68f98a5683a01709"]');
INSERT INTO stepkeep.summaries VALUES (2, 11, '{"topic":"t","labels":{},"about":"message: look, attachments: [{\"$attachment\":\"4a73feb4c016dd2264073c32538b4bee31f9838cbb5…","failure":null,"nano_usd":null,"has_unpriced_calls":true,"gates":{},"models":{}}', '["1288", "20", "4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43", "attachment", "attachments", "cy", "friend", "height", "image", "look", "media", "message", "name", "png", "scan", "seen", "size", "t", "type", "width", "#259fc1aef4fe35b9"]');
INSERT INTO stepkeep.summaries VALUES (1, 13, '{"topic":null,"labels":{},"about":"remember","failure":null,"nano_usd":null,"has_unpriced_calls":true,"gates":{},"models":{}}', '["cy", "friend", "message", "remember", "remembered"]');


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: terms; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.terms VALUES ('a', 7);
INSERT INTO stepkeep.terms VALUES ('again', 7);
INSERT INTO stepkeep.terms VALUES ('batch', 7);
INSERT INTO stepkeep.terms VALUES ('first', 7);
INSERT INTO stepkeep.terms VALUES ('message', 7);
INSERT INTO stepkeep.terms VALUES ('payment', 7);
INSERT INTO stepkeep.terms VALUES ('#68f98a5683a01709', 7);
INSERT INTO stepkeep.terms VALUES ('batch', 6);
INSERT INTO stepkeep.terms VALUES ('c', 6);
INSERT INTO stepkeep.terms VALUES ('first', 6);
INSERT INTO stepkeep.terms VALUES ('held', 6);
INSERT INTO stepkeep.terms VALUES ('message', 6);
INSERT INTO stepkeep.terms VALUES ('payment', 6);
INSERT INTO stepkeep.terms VALUES ('#68f98a5683a01709', 6);
INSERT INTO stepkeep.terms VALUES ('b', 5);
INSERT INTO stepkeep.terms VALUES ('batch', 5);
INSERT INTO stepkeep.terms VALUES ('behind', 5);
INSERT INTO stepkeep.terms VALUES ('first', 5);
INSERT INTO stepkeep.terms VALUES ('message', 5);
INSERT INTO stepkeep.terms VALUES ('payment', 5);
INSERT INTO stepkeep.terms VALUES ('#68f98a5683a01709', 5);
INSERT INTO stepkeep.terms VALUES ('b', 4);
INSERT INTO stepkeep.terms VALUES ('batch', 4);
INSERT INTO stepkeep.terms VALUES ('first', 4);
INSERT INTO stepkeep.terms VALUES ('message', 4);
INSERT INTO stepkeep.terms VALUES ('payment', 4);
INSERT INTO stepkeep.terms VALUES ('voted', 4);
INSERT INTO stepkeep.terms VALUES ('#68f98a5683a01709', 4);
INSERT INTO stepkeep.terms VALUES ('a', 3);
INSERT INTO stepkeep.terms VALUES ('batch', 3);
INSERT INTO stepkeep.terms VALUES ('first', 3);
INSERT INTO stepkeep.terms VALUES ('message', 3);
INSERT INTO stepkeep.terms VALUES ('paid', 3);
INSERT INTO stepkeep.terms VALUES ('payment', 3);
INSERT INTO stepkeep.terms VALUES ('#68f98a5683a01709', 3);
INSERT INTO stepkeep.terms VALUES ('1288', 2);
INSERT INTO stepkeep.terms VALUES ('20', 2);
INSERT INTO stepkeep.terms VALUES ('4a73feb4c016dd2264073c32538b4bee31f9838cbb56dadbe824668939aa4e43', 2);
INSERT INTO stepkeep.terms VALUES ('attachment', 2);
INSERT INTO stepkeep.terms VALUES ('attachments', 2);
INSERT INTO stepkeep.terms VALUES ('cy', 2);
INSERT INTO stepkeep.terms VALUES ('friend', 2);
INSERT INTO stepkeep.terms VALUES ('height', 2);
INSERT INTO stepkeep.terms VALUES ('image', 2);
INSERT INTO stepkeep.terms VALUES ('look', 2);
INSERT INTO stepkeep.terms VALUES ('media', 2);
INSERT INTO stepkeep.terms VALUES ('message', 2);
INSERT INTO stepkeep.terms VALUES ('name', 2);
INSERT INTO stepkeep.terms VALUES ('png', 2);
INSERT INTO stepkeep.terms VALUES ('scan', 2);
INSERT INTO stepkeep.terms VALUES ('seen', 2);
INSERT INTO stepkeep.terms VALUES ('size', 2);
INSERT INTO stepkeep.terms VALUES ('t', 2);
INSERT INTO stepkeep.terms VALUES ('type', 2);
INSERT INTO stepkeep.terms VALUES ('width', 2);
INSERT INTO stepkeep.terms VALUES ('#259fc1aef4fe35b9', 2);
INSERT INTO stepkeep.terms VALUES ('cy', 1);
INSERT INTO stepkeep.terms VALUES ('friend', 1);
INSERT INTO stepkeep.terms VALUES ('message', 1);
INSERT INTO stepkeep.terms VALUES ('remember', 1);
INSERT INTO stepkeep.terms VALUES ('remembered', 1);


--
-- Data for Name: uptime; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.uptime VALUES (true, '2026-12-31 10:17:48.295686+00');


--
-- Data for Name: writes; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Name: conversations_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.conversations_number_seq', 1, true);


--
-- Name: ends; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.ends', 3, true);


--
-- Name: inbox_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.inbox_number_seq', 3, true);


--
-- Name: lines_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.lines_number_seq', 2, true);


--
-- Name: runs_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.runs_number_seq', 7, true);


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


