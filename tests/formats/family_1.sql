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
    batch record;
BEGIN
    PERFORM renew(me, seconds);
    WITH accepted AS (
        UPDATE runs SET last = given.last, updated = coalesce(given.updated, runs.updated)
        FROM unnest(tokens, afters, lasts, updates) WITH ORDINALITY given (token, after, last, updated, i)
        WHERE number = token >> 32 AND claims = token & 4294967295 AND runs.last = after
            -- As `owner IS NOT NULL`, which would tempt the planner to that index.
            AND coalesce(owner, '') <> ''
        RETURNING i::int)
    SELECT ARRAY(SELECT generate_series(1, cardinality(tokens)) EXCEPT SELECT i FROM accepted) INTO refused;
    INSERT INTO journal SELECT position, time, entry, blobs
    FROM unnest(batches, positions, times, entries, hashes) given (i, position, time, entry, blobs) WHERE i <> ALL (refused);
    -- In one order, as `create_runs` takes them.
    PERFORM take_lock(topic) FROM (
        SELECT DISTINCT topic FROM unnest(tokens, mores) given (token, more) JOIN runs ON number = token >> 32
        WHERE more LIKE '%"ends"%' AND place || '' = 'holds' ORDER BY topic) sorted;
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
            detail := (SELECT id FROM runs WHERE topic = run.topic AND place = 'holds');
        ELSIF run.topic IS NOT NULL AND run.ended IS NOT NULL THEN
            -- A run that is revived needs its topic again.
            PERFORM take_lock(run.topic);
            detail := (SELECT id FROM runs WHERE topic = run.topic AND place = 'holds');
            outcome := CASE WHEN detail IS NULL THEN 'taken' ELSE 'behind' END;
            run.place := 'holds';
        END IF;
        IF outcome IN ('taken', 'recovered') THEN
            UPDATE runs SET status = 'running', owner = me, claims = claims + 1, ended = NULL, wake_at = NULL, place = run.place
            WHERE number = run.number RETURNING (number << 32) + claims, needs INTO token, detail;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;


--
-- Name: claim_due(text, double precision, bigint, bigint, text[]); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.claim_due(me text, seconds double precision, moment bigint, most bigint, unfit text[]) RETURNS TABLE(run text, token bigint, recovered boolean, run_needs text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    dead text[];
    orphans bigint[] := '{}';
    due bigint[];
BEGIN
    PERFORM renew(me, seconds);
    dead := ARRAY(SELECT owner FROM runs WHERE owner IS NOT NULL EXCEPT SELECT name COLLATE "C" FROM live_owners);
    IF dead <> '{}' THEN
        orphans := ARRAY(SELECT number FROM runs WHERE owner = ANY (dead) AND needs <> ALL (unfit) LIMIT most FOR UPDATE SKIP LOCKED);
    END IF;
    due := orphans || ARRAY(
        SELECT number FROM runs WHERE wake_at <= moment AND needs <> ALL (unfit)
        ORDER BY wake_at LIMIT most - cardinality(orphans) FOR UPDATE SKIP LOCKED);
    -- As a range, so that the planner cannot walk the primary key through all the runs that have ended.
    due := due || ARRAY(
        SELECT number FROM runs WHERE status >= 'queued' AND status <= 'queued' AND needs <> ALL (unfit)
        ORDER BY status, number LIMIT most - cardinality(due) FOR UPDATE SKIP LOCKED);
    RETURN QUERY UPDATE runs SET status = 'running', owner = me, claims = claims + 1, wake_at = NULL WHERE number = ANY (due)
        RETURNING id COLLATE "default", (number << 32) + claims, number = ANY (orphans), needs;
END $$;


--
-- Name: create_runs(text[], text[], text[], text[], bigint[], text[], text[], text[], boolean); Type: FUNCTION; Schema: stepkeep; Owner: -
--

CREATE FUNCTION stepkeep.create_runs(ids text[], flows text[], needs_of text[], topics text[], times bigint[], entries text[], hashes text[], blobs_of text[], for_workers boolean) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    made bigint;
    placed text;
BEGIN
    PERFORM take_lock(topic) FROM (SELECT DISTINCT topic COLLATE "C" FROM unnest(topics) topic WHERE topic IS NOT NULL ORDER BY 1) sorted;
    FOR i IN 1..cardinality(ids) LOOP
        placed := NULL;
        IF topics[i] IS NOT NULL THEN
            placed := CASE WHEN EXISTS (SELECT FROM runs WHERE topic = topics[i] AND place = 'holds') THEN 'behind' ELSE 'holds' END;
        END IF;
        INSERT INTO runs (id, flow, needs, status, created, updated, last, topic, place)
        VALUES (ids[i], flows[i], needs_of[i], CASE placed WHEN 'behind' THEN 'waiting' ELSE 'queued' END, times[i], times[i], 1, topics[i], placed)
        ON CONFLICT (id) DO NOTHING RETURNING number INTO made;
        IF made IS NOT NULL THEN
            INSERT INTO journal VALUES ((made << 32) + 1, times[i], entries[i], hashes[i]);
            IF hashes[i] IS NOT NULL THEN
                PERFORM keep_blobs(made, blobs_of[i]::jsonb);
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
BEGIN
    PERFORM take_lock(of_topic);
    IF EXISTS (SELECT FROM runs WHERE topic = of_topic AND place = 'holds') THEN
        RETURN false;
    END IF;
    WITH gone AS (DELETE FROM conversations WHERE ("user", topic, owner, remote) = (key[1], key[2], key[3], key[4]) RETURNING number)
    DELETE FROM lines WHERE conversation = (SELECT number FROM gone);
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
        ended = CASE WHEN more ? 'ends' THEN extract(epoch FROM clock_timestamp()) * 1000 END
    WHERE number = of_run AND (more ? 'despite_mail' OR NOT EXISTS (SELECT FROM inbox WHERE run = of_run)) RETURNING * INTO was;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF was.ended IS NOT NULL THEN
        DELETE FROM checkpoints WHERE run = of_run;
        IF was.place = 'holds' THEN
            UPDATE runs SET place = NULL WHERE number = of_run;
            UPDATE runs SET place = 'holds', status = 'queued'
            WHERE number = (SELECT number FROM runs WHERE topic = was.topic AND place = 'behind' ORDER BY topic, place, number LIMIT 1 FOR UPDATE);
        END IF;
    ELSIF more ? 'checkpoint' THEN
        INSERT INTO checkpoints VALUES (of_run, more ->> 'checkpoint') ON CONFLICT (run) DO UPDATE SET fold = excluded.fold;
    END IF;
    IF was.status = 'queued' OR was.place IS NOT NULL THEN
        PERFORM announce('work');
    END IF;
    RETURN true;
END $$;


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
    DELETE FROM runs WHERE number = was.number;
    hashes := ARRAY(SELECT hash FROM blob_uses WHERE run = was.number);
    IF hashes <> '{}' THEN
        -- No append may come to rely on a blob between this look at its uses and its removal.
        PERFORM take_lock('blobs');
        DELETE FROM blob_uses WHERE run = was.number;
        DELETE FROM blobs WHERE hash = ANY (hashes) AND NOT EXISTS (SELECT FROM blob_uses WHERE hash = blobs.hash);
    END IF;
    RETURN true;
END $$;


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


SET default_tablespace = '';

SET default_table_access_method = heap;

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
    topic text COLLATE pg_catalog."C",
    place text COLLATE pg_catalog."C"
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
-- Name: tallies; Type: TABLE; Schema: stepkeep; Owner: -
--

CREATE TABLE stepkeep.tallies (
    key text NOT NULL,
    count bigint NOT NULL,
    expires bigint NOT NULL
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



--
-- Data for Name: conversations; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: gates; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.gates VALUES (1, 1);


--
-- Data for Name: inbox; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: journal; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.journal VALUES (4294967297, 1798555077789, '{"type":"run_started","version":1,"id":"original","flow":"pay","input":{},"settings":{"mode":"ask","default_model":"openai:m","user":"ann"},"nonce":"09007319fd3c767ea9fe2604209c6848","state":{},"graph":[{"name":"ok","action":"ask","start":true,"routes":[{"when":"output.approved","to":{"goto":["pay"]}}]},{"name":"pay","action":"tool pay"}],"definition":{"file":"/tmp/tmp8zbtwp8d/pay.yaml","texts":{"/tmp/tmp8zbtwp8d/pay.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n  steps: {ok: {start: true, ask: Pay?, route: {if: output.approved, goto: pay}}, pay: {tool: pay}}\n"}},"crc":"a2171beb"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967298, 1798555077820, '{"type":"visit_started","visit":1,"step":"ok","crc":"87a6a5d1"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967299, 1798555077820, '{"type":"effect_requested","visit":1,"key":"try/ask","kind":"question","hash":"7af3a545eb5a2de83290975a78696d26","request":{"prompt":"Pay?","schema":null},"crc":"30f33621"}', NULL);
INSERT INTO stepkeep.journal VALUES (4294967300, 1798555077820, '{"type":"gate_opened","gate":{"id":"g1","step":"ok","kind":"question","prompt":"Pay?","effect":{"visit":1,"key":"try/ask"}},"crc":"9d63ef1f"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934593, 1798555077868, '{"type":"run_started","version":1,"id":"fork","flow":"pay","input":{},"settings":{"mode":"ask","default_model":"openai:m","user":"ann"},"nonce":"f3e0d4bed966a44b69a2b6d753730fc8","state":{},"graph":[{"name":"ok","action":"ask","start":true,"routes":[{"when":"output.approved","to":{"goto":["pay"]}}]},{"name":"pay","action":"tool pay"}],"definition":{"file":"/tmp/tmp8zbtwp8d/pay.yaml","texts":{"/tmp/tmp8zbtwp8d/pay.yaml":"apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  tools: [{type: http, name: pay, method: POST, endpoint: \"${API}/pay\"}, {name: lookup}]\n  steps: {ok: {start: true, ask: Pay?, route: {if: output.approved, goto: pay}}, pay: {tool: pay}}\n"}},"past":{"run":"original","recording":{"visits":[{"place":{"step":"ok"},"began":"2026-12-29T14:37:57.820Z","ended":null,"outcome":null}],"effects":[{"place":{"step":"ok"},"purpose":{"kind":"question","hash":"7af3a545eb5a2de83290975a78696d26"},"request":{"prompt":"Pay?","schema":null}}],"wrote":[]}},"crc":"0ca7caa6"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934594, 1798555077895, '{"type":"visit_started","visit":1,"step":"ok","crc":"87a6a5d1"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934595, 1798555077895, '{"type":"effect_requested","visit":1,"key":"try/ask","kind":"question","hash":"7af3a545eb5a2de83290975a78696d26","request":{"prompt":"Pay?","schema":null},"crc":"30f33621"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934596, 1798555077895, '{"type":"gate_opened","gate":{"id":"g1","step":"ok","kind":"question","prompt":"Pay?","effect":{"visit":1,"key":"try/ask"}},"crc":"9d63ef1f"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934597, 1798555077963, '{"type":"gate_decided","gate":"g1","decision":"approve","by":"root","at":"2026-12-29T14:37:57.936Z","crc":"f69a80e1"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934598, 1798555077963, '{"type":"effect_finished","visit":1,"key":"try/ask","output":{"approved":true},"crc":"7d300c99"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934599, 1798555077963, '{"type":"visit_finished","visit":1,"output":{"approved":true},"next":{"goto":["pay"]},"crc":"55d9b888"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934600, 1798555077963, '{"type":"visit_started","visit":2,"step":"pay","crc":"d6f289d5"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934601, 1798555077972, '{"type":"effect_requested","visit":2,"key":"try/tool","kind":"tool","name":"pay","hash":"9505668ccd14b2edfcf859071ab169b2","effect":"destructive","once":true,"request":{},"crc":"8ed5f799"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934602, 1798555077973, '{"type":"effect_started","visit":2,"key":"try/tool","crc":"f4c78111"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934603, 1798555077978, '{"type":"effect_finished","visit":2,"key":"try/tool","output":"ok","crc":"521ca5c7"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934604, 1798555077978, '{"type":"visit_finished","visit":2,"output":"ok","crc":"b132110e"}', NULL);
INSERT INTO stepkeep.journal VALUES (8589934605, 1798555077978, '{"type":"run_completed","output":"ok","crc":"99510e1e"}', NULL);


--
-- Data for Name: lines; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: marks; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: owners; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: runs; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.runs VALUES (1, 'original', 'pay', '4d3bc9b80040463849e45fa934424c3f', 'waiting', 1798555077789, 1798555077820, NULL, NULL, NULL, 1, 4, true, NULL, NULL);
INSERT INTO stepkeep.runs VALUES (2, 'fork', 'pay', '4d3bc9b80040463849e45fa934424c3f', 'completed', 1798555077868, 1798555077978, 1798555077980, NULL, NULL, 2, 13, false, NULL, NULL);


--
-- Data for Name: shares; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: stepkeep_formats; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.stepkeep_formats VALUES (1);


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: stepkeep; Owner: -
--



--
-- Data for Name: uptime; Type: TABLE DATA; Schema: stepkeep; Owner: -
--

INSERT INTO stepkeep.uptime VALUES (true, '2026-12-29 14:37:57.803576+00');


--
-- Name: conversations_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.conversations_number_seq', 1, false);


--
-- Name: inbox_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.inbox_number_seq', 1, true);


--
-- Name: lines_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.lines_number_seq', 1, false);


--
-- Name: runs_number_seq; Type: SEQUENCE SET; Schema: stepkeep; Owner: -
--

SELECT pg_catalog.setval('stepkeep.runs_number_seq', 2, true);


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
-- Name: tallies tallies_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (key);


--
-- Name: uptime uptime_pkey; Type: CONSTRAINT; Schema: stepkeep; Owner: -
--

ALTER TABLE ONLY stepkeep.uptime
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (only_row);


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
-- Name: runs_at_gates; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_at_gates ON stepkeep.runs USING btree (number) WHERE gated;


--
-- Name: runs_at_topics; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_at_topics ON stepkeep.runs USING btree (topic, place, number) WHERE (place IS NOT NULL);


--
-- Name: runs_by_alarm; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_alarm ON stepkeep.runs USING btree (wake_at) WHERE (wake_at IS NOT NULL);


--
-- Name: runs_by_end; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_end ON stepkeep.runs USING btree (flow, ended) WHERE (ended IS NOT NULL);


--
-- Name: runs_by_flow; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_flow ON stepkeep.runs USING btree (flow, number);


--
-- Name: runs_by_owner; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_owner ON stepkeep.runs USING btree (owner) WHERE (owner IS NOT NULL);


--
-- Name: runs_by_status; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX runs_by_status ON stepkeep.runs USING btree (status, number);


--
-- Name: shares_by_id; Type: INDEX; Schema: stepkeep; Owner: -
--

CREATE INDEX shares_by_id ON stepkeep.shares USING btree (id);


--
-- PostgreSQL database dump complete
--


