CREATE TABLE tasks (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE teams (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;

-- A way into the record: each team's timeline.
CREATE TABLE team_events (
    team  TEXT NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (team, event)
) STRICT, WITHOUT ROWID;
