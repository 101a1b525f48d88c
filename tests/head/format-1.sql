-- A database as format 1 wrote it. Every later Muster must open it, so it is never edited.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE catalog (
    name   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "catalog" VALUES('events',CAST('{"name":"events","copies":[{"path":"/data/events.dat","node":"n1"}],"metadata":{"year":"2025"},"owner":"root"}' AS BLOB));
CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY,
    finished_at REAL,
    record      BLOB NOT NULL
) STRICT;
INSERT INTO "jobs" VALUES(1,1.79875825616255927089e+09,CAST('{"id":1,"owner":{"name":"root","uid":0},"name":"true","dispatcher":"nanny","priority":0,"needs":"1 slot","submitted_at":1798758256.0368497,"steps":{"main":{"size":2,"time":null,"ready_at":1798758256.036997,"opened":2,"counts":{"waiting":0,"running":0,"succeeded":2}}},"state":"succeeded","started_at":1798758256.0371604,"finished_at":1798758256.1625593}' AS BLOB));
INSERT INTO "jobs" VALUES(2,1.79875825633148717875e+09,CAST('{"id":2,"owner":{"name":"root","uid":0},"name":"sh","dispatcher":"nanny","priority":0,"needs":"1 slot","submitted_at":1798758256.305648,"steps":{"main":{"size":1,"time":null,"ready_at":1798758256.3057888,"opened":1,"counts":{"waiting":0,"running":0,"failed":1}}},"state":"failed","reason":"main.0: exited with status 3","started_at":1798758256.305949,"finished_at":1798758256.3314872}' AS BLOB));
INSERT INTO "jobs" VALUES(3,NULL,CAST('{"id":3,"owner":{"name":"root","uid":0},"name":"sleep","dispatcher":"nanny","priority":0,"needs":"1 slot, 1M","submitted_at":1798758256.5339565,"steps":{"main":{"size":1,"time":3600.0,"ready_at":1798758256.5341003,"opened":1,"counts":{"waiting":0,"running":1}}},"state":"running","started_at":1798758256.534246}' AS BLOB));
INSERT INTO "jobs" VALUES(4,NULL,CAST('{"id":4,"owner":{"name":"root","uid":0},"name":"true","dispatcher":"nanny","priority":0,"needs":"1 slot","submitted_at":1798758256.6404517,"steps":{"main":{"size":1,"time":null}}}' AS BLOB));
CREATE TABLE meta (
    key   TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "meta" VALUES('last_job',4);
INSERT INTO "meta" VALUES('lease_in_force',900.0);
CREATE TABLE nodes (
    name   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "nodes" VALUES('n1',CAST('{"name":"n1","profile":{"facts":{"sysname":"Linux","release":"6.12.0","version":"#1 SMP","machine":"x86_64","cpus":2,"mhz":2445,"memory":25273536512,"gpus":0,"image":null},"host":"127.0.0.1","port":36221,"slots":2,"memory":25273536512,"gpus":[],"labels":{},"comment":"","hours":"","has_nanny":true,"incarnation":"e9ebd151521bcdda"},"state":"up","seen_at":1798758256.3109071,"drains":{"admin":{"owner":"admin","reason":"new fans","at":1798758256.908031,"move":false,"by":"root"}},"ban":null,"trouble":"","engine":null}' AS BLOB));
INSERT INTO "nodes" VALUES('n2',CAST('{"name":"n2","profile":{"facts":{"sysname":"Linux","release":"6.12.0","version":"#1 SMP","machine":"x86_64","cpus":2,"mhz":2445,"memory":25273536512,"gpus":0,"image":null},"host":"127.0.0.1","port":42593,"slots":2,"memory":25273536512,"gpus":[],"labels":{},"comment":"","hours":"","has_nanny":true,"incarnation":"c30f43fc52fadb9e"},"state":"up","seen_at":1798758256.3312483,"drains":{},"ban":{"node":"n2","comment":"bad memory","at":1798758256.7495081,"by":"root"},"trouble":"","engine":null}' AS BLOB));
CREATE TABLE specs (
    job    INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    key    TEXT UNIQUE,  -- the owner's uid and the job's key, if it has one
    record BLOB NOT NULL
) STRICT;
INSERT INTO "specs" VALUES(1,NULL,CAST('{"name":"true","folder":"/tmp","steps":[{"command":["true"],"array":[[1,2,1]]}],"anchors":["/tmp"]}' AS BLOB));
INSERT INTO "specs" VALUES(2,NULL,CAST('{"name":"sh","folder":"/tmp","steps":[{"command":["sh","-c","exit 3"],"retries":1}],"anchors":["/tmp"]}' AS BLOB));
INSERT INTO "specs" VALUES(3,NULL,CAST('{"name":"sleep","folder":"/tmp","steps":[{"command":["sleep","1000"],"memory":1048576,"time":3600.0,"checkpoint":["state"]}],"anchors":["/tmp"]}' AS BLOB));
INSERT INTO "specs" VALUES(4,NULL,CAST('{"name":"true","folder":"/tmp","steps":[{"command":["true"]}],"after":[{"job":3}],"anchors":["/tmp"]}' AS BLOB));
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
INSERT INTO "tasks" VALUES(1,'main',0,'succeeded',0,0,CAST('{"job":1,"step":"main","position":0,"ready_at":1798758256.036997,"state":"succeeded","attempts":[{"id":"1.main.1.663f60ae34d28","nodes":["n1"],"started_at":1798758256.0371604,"restartable":true,"incarnations":{"n1":"e9ebd151521bcdda"},"finished_at":1798758256.1616611,"ending":{"outcome":"succeeded","exit_code":0,"cpu_time":0.001,"peak_memory":20701184,"ago":0.0007214600000224891}}],"finished_at":1798758256.1625593}' AS BLOB));
INSERT INTO "tasks" VALUES(1,'main',1,'succeeded',0,0,CAST('{"job":1,"step":"main","position":1,"ready_at":1798758256.036997,"state":"succeeded","attempts":[{"id":"1.main.2.663f60ae34d29","nodes":["n2"],"started_at":1798758256.0371604,"restartable":true,"incarnations":{"n2":"c30f43fc52fadb9e"},"finished_at":1798758256.131373,"ending":{"outcome":"succeeded","exit_code":0,"cpu_time":0.001,"peak_memory":20672512,"ago":0.0006262219999371155}}],"finished_at":1798758256.1321929}' AS BLOB));
INSERT INTO "tasks" VALUES(2,'main',0,'failed',0,0,CAST('{"job":2,"step":"main","position":0,"ready_at":1798758256.3057888,"state":"failed","attempts":[{"id":"2.main.0.663f60ae7671d","nodes":["n1"],"started_at":1798758256.305949,"restartable":true,"incarnations":{"n1":"e9ebd151521bcdda"},"finished_at":1798758256.3106601,"ending":{"outcome":"failed","detail":"exited with status 3","exit_code":3,"cpu_time":0.001,"peak_memory":20701184,"ago":0.00029003300005570054}},{"id":"2.main.0.663f60ae77b20","nodes":["n2"],"started_at":1798758256.3110728,"restartable":false,"incarnations":{"n2":"c30f43fc52fadb9e"},"finished_at":1798758256.3307655,"ending":{"outcome":"failed","detail":"exited with status 3","exit_code":3,"cpu_time":0.001,"peak_memory":20672512,"ago":0.0005292709997775091}}],"retries_used":1,"failed_on":["n1"],"reason":"exited with status 3","finished_at":1798758256.3314872}' AS BLOB));
INSERT INTO "tasks" VALUES(3,'main',0,'running',1,0,CAST('{"job":3,"step":"main","position":0,"ready_at":1798758256.5341003,"state":"running","attempts":[{"id":"3.main.0.663f60aeae2e6","nodes":["n1"],"started_at":1798758256.534246,"restartable":true,"incarnations":{"n1":"e9ebd151521bcdda"}}]}' AS BLOB));
CREATE TABLE usage (
    user   TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "usage" VALUES('root',CAST('{"user":"root","amount":0.2452832582904282,"at":1798758256.534246}' AS BLOB));
CREATE INDEX jobs_by_end ON jobs (finished_at);
CREATE INDEX live_tasks ON tasks (job) WHERE live;
CREATE INDEX undelivered_tasks ON tasks (job) WHERE undelivered;
COMMIT;
