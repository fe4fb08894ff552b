-- Renews the lease of owner $1 for $2 seconds, and gives it up to $4 runs that are due at $3. $5 queued runs compete.
-- It passes over the needs in $6 and the flows in $7. With nothing due, the result is one row of nulls.
WITH RECURSIVE wanted AS NOT MATERIALIZED (
    SELECT * FROM runs WHERE needs <> ALL ($6::text[]) AND flow <> ALL ($7::text[])
), pending AS NOT MATERIALIZED (
    SELECT *, coalesce(wake_at, -1) AS alarm FROM runs WHERE status = 'queued' OR wake_at IS NOT NULL
), kinds (kind) AS (
    -- With needs to pass over, it steps from one value to the next, and so reads none of those runs.
    (SELECT needs FROM pending WHERE cardinality($6) > 0 ORDER BY needs LIMIT 1)
    UNION ALL
    SELECT (SELECT needs FROM pending WHERE needs > kind ORDER BY needs LIMIT 1) FROM kinds WHERE kind IS NOT NULL
), met AS MATERIALIZED (
    SELECT kind FROM kinds WHERE kind <> ALL ($6)
), dead AS MATERIALIZED (
    SELECT ARRAY(
        SELECT owner FROM runs WHERE owner IS NOT NULL AND owner <> $1::text
        EXCEPT SELECT name COLLATE "C" FROM live_owners
    ) AS owners
), candidates AS MATERIALIZED (
    (SELECT number, claims, NULL::bigint AS since FROM wanted
        WHERE owner = ANY ((SELECT owners FROM dead)::text[]) ORDER BY number + 0 LIMIT $4::bigint)
    UNION ALL
    (SELECT number, claims, wake_at FROM wanted WHERE cardinality($6) = 0 AND wake_at <= $3::bigint ORDER BY wake_at, number LIMIT $4)
    UNION ALL
    -- As a range, so that the planner cannot walk the primary key through all the runs that have ended.
    (SELECT number, claims, updated FROM wanted
        WHERE cardinality($6) = 0 AND status >= 'queued' AND status <= 'queued' ORDER BY status, number LIMIT $5::bigint)
    UNION ALL
    (SELECT number, claims, wake_at FROM met, LATERAL (SELECT * FROM pending
        WHERE needs = kind AND alarm BETWEEN 0 AND $3 AND flow <> ALL ($7) ORDER BY alarm, number LIMIT $4) timers)
    UNION ALL
    (SELECT number, claims, updated FROM met, LATERAL (SELECT * FROM pending
        WHERE needs = kind AND alarm < 0 AND flow <> ALL ($7) ORDER BY alarm, number LIMIT $5) queued ORDER BY number LIMIT $5)
), chosen AS MATERIALIZED (
    -- Only these are locked, so that other workers can take the rest. `claims` has grown if one of them was quicker.
    SELECT number, since, run.recovered
    FROM (SELECT * FROM candidates ORDER BY since NULLS FIRST, number) candidate, LATERAL (
        SELECT owner IS NOT NULL AS recovered FROM runs
        WHERE number = candidate.number AND claims = candidate.claims
            AND (candidate.since IS NOT NULL OR coalesce(owner, '') <> '')
        FOR UPDATE SKIP LOCKED
    ) run
    LIMIT $4
), claimed AS (
    UPDATE runs SET status = 'running', owner = $1, claims = claims + 1, wake_at = NULL
    WHERE number = ANY (ARRAY(SELECT number FROM chosen))
    RETURNING number, id, (number << 32) + claims AS token, flow, needs, family IS NOT NULL AS has_family
)
SELECT id, token, recovered, flow, needs, has_family
FROM renew($1, $2::float8) LEFT JOIN (claimed JOIN chosen USING (number)) ON true
ORDER BY since NULLS FIRST, number
