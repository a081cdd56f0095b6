-- How many sessions have ended and are not archived, so that a list need not count them.
CREATE TABLE tallies (
    project  TEXT NOT NULL,
    agent    TEXT NOT NULL,
    state    TEXT NOT NULL,
    sessions BIGINT NOT NULL,
    PRIMARY KEY (project, agent, state)
);
INSERT INTO tallies SELECT project, agent, state, COUNT(*) FROM sessions
    WHERE NOT archived AND state NOT IN ('running', 'waiting') GROUP BY project, agent, state;
