CREATE TABLE witness (only_one boolean PRIMARY KEY DEFAULT true CHECK (only_one), key text NOT NULL);

-- A token without a team is for all teams.
CREATE TABLE tokens (
    sha256 text PRIMARY KEY,
    name text NOT NULL,
    team text,
    role text NOT NULL,
    made timestamptz NOT NULL DEFAULT now(),
    revoked timestamptz
);
CREATE UNIQUE INDEX ON tokens (coalesce(team, ''), name) WHERE revoked IS NULL;

CREATE TABLE sessions (digest bytea PRIMARY KEY, sealed bytea NOT NULL, ends timestamptz NOT NULL);

-- A push locks its log's line, so that two hubs cannot both extend it.
CREATE TABLE logs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    origin text NOT NULL UNIQUE,
    team text NOT NULL,
    key text NOT NULL,
    key_rows bytea[] NOT NULL DEFAULT '{}',
    size bigint NOT NULL DEFAULT 0,
    peaks bytea[] NOT NULL DEFAULT '{}',
    enrolled timestamptz NOT NULL DEFAULT now(),
    heard timestamptz NOT NULL DEFAULT now(),
    stopped boolean NOT NULL DEFAULT false,
    retired boolean NOT NULL DEFAULT false,
    unfinished bigint
) WITH (fillfactor = 50);

CREATE TABLE rows (
    log integer, seq bigint, exchange bigint, body bytea NOT NULL, signature bytea NOT NULL,
    PRIMARY KEY (log, seq)
);
CREATE INDEX ON rows (log, exchange) WHERE exchange IS NOT NULL;

CREATE TABLE checkpoints (
    log integer, size bigint, note bytea NOT NULL, cosignature bytea, PRIMARY KEY (log, size)
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE EXCEPTION 'the log is append-only'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON rows
EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON checkpoints
EXECUTE FUNCTION refuse_change();

-- Finds exchanges, runs and reports across logs, in the order of their arrival. What is then shown
-- is read from the signed rows. `state` is a run's state, or a report's verdict.
CREATE SEQUENCE places;
CREATE TABLE listed (
    place bigint NOT NULL DEFAULT nextval('places'),
    kind text NOT NULL,
    team text NOT NULL,
    log integer NOT NULL,
    seq bigint NOT NULL,
    time timestamptz NOT NULL,
    agent text,
    run text,
    state text,
    supersedes bigint,
    -- Of a run: the rows that closed it, ended it and last judged it, and whether any found fault.
    closing bigint, ending bigint, report bigint, ever_discrepant boolean NOT NULL DEFAULT false,
    PRIMARY KEY (kind, place)
);
CREATE INDEX ON listed (team, kind, place);
CREATE INDEX ON listed (log, kind, place);
CREATE INDEX ON listed (agent, kind, place);
CREATE INDEX ON listed (run, kind, place);
CREATE INDEX ON listed (state, kind, place) WHERE state IS NOT NULL;
CREATE INDEX ON listed (time) WHERE kind = 'report';
CREATE INDEX ON listed (log, supersedes) WHERE supersedes IS NOT NULL;

CREATE TABLE alarms (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    log integer NOT NULL REFERENCES logs,
    kind text NOT NULL,
    time timestamptz NOT NULL DEFAULT now(),
    detail text NOT NULL,
    held bytea,
    offered bytea,
    cleared timestamptz,
    cleared_by text
);
CREATE UNIQUE INDEX ON alarms (log, kind) WHERE cleared IS NULL;
CREATE INDEX ON alarms (log, time);

-- `account` counts what is leased and not yet spent as reserved. A draw locks its line.
CREATE TABLE budgets (
    team text, rule text, scope text, account text NOT NULL, limits bigint[],
    PRIMARY KEY (team, rule, scope)
);
CREATE TABLE leases (
    log integer REFERENCES logs, rule text, scope text,
    granted bigint[] NOT NULL, returned bigint[] NOT NULL, spent bigint[] NOT NULL,
    known bigint[] NOT NULL, asked bigint NOT NULL,
    PRIMARY KEY (log, rule, scope)
);
