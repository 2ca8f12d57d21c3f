-- The record: append-only. JSON columns hold the serialisable types of volery-core.
CREATE TABLE inputs (
    seq     INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL, -- milliseconds since the Unix epoch
    version TEXT NOT NULL,    -- the Volery that decided on it
    input   TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    seq   INTEGER PRIMARY KEY,
    input INTEGER NOT NULL,
    at    INTEGER NOT NULL,
    agent TEXT,
    event TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_agent ON events (agent);

CREATE TABLE contents (
    id      INTEGER PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;

-- Ways into the record.
CREATE TABLE configs (input INTEGER PRIMARY KEY) STRICT;
CREATE TABLE messages (id INTEGER PRIMARY KEY, event INTEGER NOT NULL) STRICT;
CREATE TABLE activations (id INTEGER PRIMARY KEY, started INTEGER NOT NULL, ended INTEGER) STRICT;

-- The state after the last input.
CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 1), state TEXT NOT NULL) STRICT;
CREATE TABLE agents (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE signals (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL) STRICT;
CREATE TABLE timers (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE approvals (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE spend (
    until INTEGER NOT NULL,
    agent TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (until, agent)
) STRICT, WITHOUT ROWID;
