-- Format 1. A `record` is the JSON of a type in model/; the other columns repeat what is searched for.

CREATE TABLE meta (
    key   TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE nodes (
    name   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE usage (
    user   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY,
    finished_at REAL,
    record      BLOB NOT NULL
) STRICT;
CREATE INDEX jobs_by_end ON jobs (finished_at);

-- Apart from jobs, because it is large and never changes.
CREATE TABLE specs (
    job    INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    key    TEXT UNIQUE,  -- the owner's uid and the job's key, if it has one
    record BLOB NOT NULL
) STRICT;

CREATE TABLE tasks (
    job         INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    step        TEXT NOT NULL,
    position    INTEGER NOT NULL CHECK (position >= 0),
    state       TEXT NOT NULL CHECK (state IN ('waiting', 'running', 'succeeded', 'failed', 'cancelled')),
    -- The scheduler needs it after a restart: it is unfinished, or may still be on a lost node.
    live        INTEGER NOT NULL CHECK (live OR state NOT IN ('waiting', 'running')),
    undelivered INTEGER NOT NULL CHECK (NOT undelivered OR state = 'failed'),
    record      BLOB NOT NULL,
    PRIMARY KEY (job, step, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX live_tasks ON tasks (job) WHERE live;
CREATE INDEX undelivered_tasks ON tasks (job) WHERE undelivered;

CREATE TABLE catalog (
    name   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
