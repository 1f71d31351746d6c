CREATE TABLE rows (seq INTEGER PRIMARY KEY, body TEXT NOT NULL, signature TEXT NOT NULL);
CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, note TEXT NOT NULL);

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

CREATE VIEW events AS
SELECT seq,
       json_extract(body, '$.time') AS time,
       json_extract(body, '$.kind') AS kind,
       json_extract(body, '$.agent') AS agent,
       json_extract(body, '$.run') AS run,
       json_extract(body, '$.exchange') AS exchange,
       body
FROM rows;

CREATE VIEW exchanges AS
SELECT q.seq AS id, q.time, q.agent, q.run,
       json_extract(q.body, '$.method') AS method,
       json_extract(q.body, '$.host') AS host,
       json_extract(q.body, '$.route') AS route,
       json_extract(a.body, '$.status') AS status,
       coalesce(json_extract(a.body, '$.outcome'), 'open') AS outcome,
       json_extract(a.body, '$.call.model') AS model,
       json_extract(a.body, '$.call.response_id') AS response_id,
       json_extract(a.body, '$.call.input_tokens') AS input_tokens,
       json_extract(a.body, '$.call.output_tokens') AS output_tokens
FROM events AS q
-- The LIMIT keeps the subquery whole, so that SQLite indexes it rather than rescanning the log.
LEFT JOIN (SELECT exchange, body FROM events WHERE kind = 'response' LIMIT -1) AS a
       ON a.exchange = q.seq
WHERE q.kind = 'request';

CREATE VIEW tool_calls AS
SELECT seq, time, agent, run, exchange, kind,
       json_extract(body, '$.name') AS name,
       json_extract(body, '$.id') AS id,
       json_extract(body, '$.arguments.digest') AS arguments_digest
FROM events WHERE kind IN ('tool_call', 'mcp_call');

CREATE VIEW runs AS
SELECT run, agent, min(time) AS opened,
       max(CASE kind WHEN 'run_closed' THEN time END) AS closed,
       sum(kind = 'request') AS exchanges
FROM events WHERE run IS NOT NULL GROUP BY run, agent;

CREATE VIEW reports AS
SELECT seq AS id, time, agent,
       json_extract(body, '$.report.scope.run') AS run,
       json_extract(body, '$.report.verdict') AS verdict,
       json_extract(body, '$.report.matched') AS matched
FROM events WHERE kind = 'report'
