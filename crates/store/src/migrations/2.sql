CREATE TABLE tasks (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE INDEX tasks_by_team ON tasks (state ->> '$.order.team');
CREATE INDEX tasks_by_parent ON tasks (state ->> '$.parent');
CREATE TABLE teams (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;

-- A way into the record: each team's timeline.
CREATE TABLE team_events (
    team  TEXT NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (team, event)
) STRICT, WITHOUT ROWID;

CREATE TABLE plans (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE schedules (id INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;
