CREATE TABLE rows (seq INTEGER PRIMARY KEY, body TEXT NOT NULL, signature TEXT NOT NULL);
CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, note TEXT NOT NULL);
CREATE TABLE cosignatures (
    size INTEGER, witness TEXT, line TEXT NOT NULL, PRIMARY KEY (size, witness)
) WITHOUT ROWID;
CREATE TABLE subtrees (
    start INTEGER, stop INTEGER, root BLOB NOT NULL, PRIMARY KEY (stop, start)
) WITHOUT ROWID;

-- Finds the rows that change the key without reading the others.
CREATE INDEX key_rows ON rows (seq) WHERE body >= '{"kind":"key_ret' AND body < '{"kind":"key_rou';

-- Finds a run's rows. Readers check those by their signatures and by `run_seq`.
CREATE INDEX run_rows ON rows (substr(body, instr(body, '"run":"') + 7, 20))
WHERE instr(body, '"run_seq":');

CREATE TRIGGER rows_no_update BEFORE UPDATE ON rows
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER rows_no_delete BEFORE DELETE ON rows
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
-- INSERT OR REPLACE fires no delete trigger.
CREATE TRIGGER rows_no_replace BEFORE INSERT ON rows
WHEN NEW.seq <= (SELECT max(seq) FROM rows)
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER checkpoints_no_update BEFORE UPDATE ON checkpoints
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER checkpoints_no_delete BEFORE DELETE ON checkpoints
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER cosignatures_no_update BEFORE UPDATE ON cosignatures
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER cosignatures_no_delete BEFORE DELETE ON cosignatures
BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

CREATE VIEW events AS
SELECT seq,
       json_extract(body, '$.time') AS time,
       json_extract(body, '$.kind') AS kind,
       json_extract(body, '$.agent') AS agent,
       json_extract(body, '$.run') AS run,
       json_extract(body, '$.exchange') AS exchange,
       body
FROM rows;

-- Each exchange, and each result of a batch, with the first of those that have its response.
-- It follows log/fetches.py, and `call` is that of Exchange.best.
-- Grouped rather than joined: nothing indexes `exchange`, so a join would be quadratic.
CREATE VIEW answers AS
WITH gathered AS (
    SELECT CASE kind WHEN 'batch_result' THEN seq ELSE coalesce(exchange, seq) END AS id,
           coalesce(exchange, seq) AS exchange, agent, run,
           max(CASE kind WHEN 'request' THEN body END) AS request,
           max(CASE WHEN kind IN ('reply', 'batch_result') THEN body END) AS reply,
           max(CASE kind WHEN 'response' THEN body END) AS response
    FROM events WHERE kind IN ('request', 'reply', 'batch_result', 'response') GROUP BY 1
), whole AS (
    -- The sink's own closing row knows nothing of the answer.
    SELECT id, exchange, agent, run, max(request) OVER same AS request,
           CASE WHEN reply IS NULL THEN coalesce(json_extract(response, '$.outcome'), 'open')
                ELSE 'complete' END AS outcome,
           CASE WHEN json_extract(response, '$.status') THEN response
                ELSE coalesce(reply, response) END AS answer,
           max(json_extract(response, '$.call.batch.ids[0]')) OVER same AS batch
    FROM gathered WINDOW same AS (PARTITION BY exchange)
), named AS (
    SELECT *, json_extract(request, '$.host') AS host,
           CASE WHEN id = exchange AND batch IS NOT NULL THEN id
                ELSE coalesce(json_extract(answer, '$.call.response_id'),
                              batch || json_extract(answer, '$.body.sha256'), id) END AS name,
           id = exchange AND json_extract(request, '$.method') != 'GET'
               AND coalesce(json_extract(request, '$.route'), '') NOT LIKE '%submit_tool_outputs'
               AND (json_extract(request, '$.body.size') > 2
                    OR json_extract(request, '$.socket') NOTNULL) AS begins
    FROM whole
), numbered AS (
    -- Some hosts give one id to different generations, and one download may hold equal results.
    SELECT *, sum(begins) OVER (PARTITION BY agent, host, name ORDER BY id) AS generation,
           row_number() OVER (PARTITION BY exchange, name ORDER BY id) AS occurrence
    FROM named
)
SELECT id, exchange, agent, run, outcome, request, answer,
       nullif(min(id) OVER same, id) AS repeats,
       first_value(json_extract(answer, '$.call')) OVER (
           same ORDER BY json_extract(answer, '$.call.output_tokens') DESC,
                         CASE WHEN json_extract(answer, '$.call.output_tokens') NOTNULL
                              THEN outcome = 'complete'
                              ELSE json_extract(answer, '$.call.error') NOTNULL END DESC,
                         id
       ) AS call
FROM numbered WINDOW same AS (PARTITION BY agent, host, name, generation, occurrence);

-- A response's tokens stand on its first exchange alone, so that sums are right.
CREATE VIEW exchanges AS
SELECT id, json_extract(request, '$.time') AS time, agent, run,
       json_extract(request, '$.observer') AS observer,
       json_extract(request, '$.method') AS method,
       json_extract(request, '$.host') AS host,
       json_extract(request, '$.route') AS route,
       json_extract(request, '$.socket') AS socket,
       json_extract(answer, '$.status') AS status,
       outcome, repeats,
       json_extract(call, '$.model') AS model,
       json_extract(call, '$.response_id') AS response_id,
       CASE WHEN repeats IS NULL THEN json_extract(call, '$.input_tokens') END AS input_tokens,
       CASE WHEN repeats IS NULL THEN json_extract(call, '$.output_tokens') END AS output_tokens
FROM answers WHERE id = exchange;

-- Each response once, a batch's results too. The tokens include those billed outside the totals.
-- NULL is unknown, and sum() skips it: count(*) - count(cost_usd) calls have no price.
CREATE VIEW usage AS
SELECT id, exchange, json_extract(request, '$.time') AS time, agent, run,
       json_extract(request, '$.host') AS host,
       json_extract(call, '$.api') AS api,
       json_extract(call, '$.model') AS model,
       json_extract(call, '$.response_id') AS response_id,
       -- As reals, since a sum of integers that a server chose can overflow.
       (SELECT CAST(sum(atom + 0.0) AS INTEGER) FROM json_tree(call)
        WHERE key = 'input_tokens' AND (path = '$' OR path LIKE '%]')) AS input_tokens,
       (SELECT CAST(sum(atom + 0.0) AS INTEGER) FROM json_tree(call)
        WHERE key = 'output_tokens' AND (path = '$' OR path LIKE '%]')) AS output_tokens,
       json_extract(call, '$.cost.usd') AS cost_usd
FROM answers
WHERE repeats IS NULL AND (
    coalesce(json_extract(call, '$.input_tokens'), json_extract(call, '$.output_tokens'),
             json_extract(call, '$.extra_usage'), json_extract(call, '$.units'),
             json_extract(call, '$.cost'), json_extract(call, '$.text')) NOTNULL
    OR json_extract(answer, '$.status') < 300
       AND api NOT IN ('mcp', 'openai.batch_file') AND api NOT LIKE '%.count_tokens'
       AND coalesce(json_extract(call, '$.batch'), json_extract(call, '$.error')) IS NULL
);

-- A later row replaces one with its index, and a response fetched again repeats its tool calls.
CREATE VIEW tool_calls AS
WITH placed AS (
    SELECT *, row_number() OVER (
               PARTITION BY exchange, kind, json_extract(body, '$.item'),
                            coalesce(json_extract(body, '$.index'), seq)
               ORDER BY seq DESC
           ) AS age,
           max(CASE kind WHEN 'batch_result' THEN seq END) OVER (
               PARTITION BY exchange, json_extract(body, '$.item')
           ) AS result
    FROM events WHERE kind IN ('tool_call', 'mcp_call', 'batch_result')
), mixed AS (
    SELECT coalesce(result, exchange) AS owner, NULL AS first,
           seq, time, agent, run, exchange, kind, body
    FROM placed WHERE age = 1 AND kind != 'batch_result'
    UNION ALL
    SELECT id, repeats, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM answers WHERE repeats NOTNULL
), owned AS (
    SELECT *, coalesce(max(first) OVER (PARTITION BY owner), owner) AS response,
           coalesce(json_extract(body, '$.item_id'), json_extract(body, '$.id'),
                    json_extract(body, '$.index'), seq) AS tool
    FROM mixed
), chosen AS (
    SELECT *, first_value(owner) OVER (
               PARTITION BY response, tool ORDER BY json_extract(body, '$.partial'), seq
           ) AS keeper
    FROM owned WHERE seq NOTNULL
)
SELECT seq, time, agent, run, exchange, kind,
       json_extract(body, '$.observer') AS observer,
       json_extract(body, '$.name') AS name,
       json_extract(body, '$.id') AS id,
       json_extract(body, '$.arguments.digest') AS arguments_digest
FROM chosen WHERE owner = keeper;

CREATE VIEW runs AS
SELECT coalesce(run, json_extract(body, '$.of')) AS run, agent,
       max(CASE kind WHEN 'run_opened' THEN time END) AS opened,
       max(CASE kind WHEN 'run_closed' THEN time END) AS closed,
       sum(kind = 'request') AS exchanges,
       max(json_extract(body, '$.charter.owner')) AS owner,
       max(CASE kind WHEN 'run_ended' THEN json_extract(body, '$.state') END) AS ending
FROM events WHERE events.run IS NOT NULL OR kind = 'run_ended' GROUP BY 1, agent;

CREATE VIEW reports AS
SELECT seq AS id, time, agent,
       json_extract(body, '$.report.scope.run') AS run,
       json_extract(body, '$.report.verdict') AS verdict,
       json_extract(body, '$.report.matched') AS matched
FROM events WHERE kind = 'report'
