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

-- Grouped rather than joined: nothing indexes `exchange`, so a join would be quadratic.
CREATE VIEW exchanges AS
SELECT id, json_extract(request, '$.time') AS time, agent, run,
       json_extract(request, '$.method') AS method,
       json_extract(request, '$.host') AS host,
       json_extract(request, '$.route') AS route,
       json_extract(response, '$.status') AS status,
       coalesce(json_extract(response, '$.outcome'), 'open') AS outcome,
       json_extract(response, '$.call.model') AS model,
       json_extract(response, '$.call.response_id') AS response_id,
       json_extract(response, '$.call.input_tokens') AS input_tokens,
       json_extract(response, '$.call.output_tokens') AS output_tokens
FROM (SELECT coalesce(exchange, seq) AS id, agent, run,
             max(CASE kind WHEN 'request' THEN body END) AS request,
             max(CASE kind WHEN 'response' THEN body END) AS response
      FROM events WHERE kind IN ('request', 'response') GROUP BY 1);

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
