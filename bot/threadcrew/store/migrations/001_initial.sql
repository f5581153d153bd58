-- Columns mirror the records in core/. Nested values are JSON; times are Unix seconds.

CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    place TEXT NOT NULL, member TEXT NOT NULL, message TEXT, attachments TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    closed INTEGER NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX requests_by_message ON requests (message) WHERE message IS NOT NULL;

CREATE TABLE sessions (
    key TEXT PRIMARY KEY,
    agent TEXT NOT NULL, place TEXT NOT NULL, depth INTEGER NOT NULL, owner TEXT NOT NULL,
    model TEXT, thinking TEXT, mode TEXT NOT NULL, cleanup TEXT NOT NULL,
    sandboxed INTEGER NOT NULL, closed INTEGER NOT NULL, directory TEXT NOT NULL, memo TEXT NOT NULL,
    thread TEXT, confined_to TEXT, awaits_thread INTEGER NOT NULL, bound_at REAL NOT NULL,
    seen_until TEXT NOT NULL, window_start INTEGER NOT NULL, summary TEXT NOT NULL, touched_at REAL NOT NULL
);
CREATE UNIQUE INDEX sessions_by_thread ON sessions (thread) WHERE thread IS NOT NULL;
CREATE INDEX sessions_by_age ON sessions (touched_at);

CREATE TABLE participants (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    member TEXT NOT NULL,
    PRIMARY KEY (session, member)
) WITHOUT ROWID;

CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, message TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX transcript_by_session ON transcript (session);

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    run TEXT, text TEXT NOT NULL, attachments TEXT NOT NULL, message TEXT NOT NULL, previous TEXT NOT NULL
);
CREATE INDEX inbox_by_session ON inbox (session, run);

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, request INTEGER NOT NULL,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    requester_session TEXT NOT NULL, controller_session TEXT NOT NULL,
    agent TEXT NOT NULL, member TEXT NOT NULL, guild TEXT NOT NULL, channel TEXT NOT NULL, asked_in TEXT NOT NULL,
    number INTEGER, parent TEXT, spawn_key TEXT,
    name TEXT NOT NULL COLLATE NOCASE, label TEXT NOT NULL COLLATE NOCASE, task TEXT NOT NULL, card INTEGER,
    status TEXT NOT NULL, awaits TEXT, yielded INTEGER NOT NULL,
    generation INTEGER NOT NULL, resumes INTEGER NOT NULL, steps INTEGER NOT NULL,
    free_steps INTEGER NOT NULL, timeout REAL NOT NULL, elapsed REAL NOT NULL, tool TEXT NOT NULL,
    report_only INTEGER NOT NULL, trusted INTEGER NOT NULL,
    model TEXT NOT NULL, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL,
    unbilled_tokens INTEGER NOT NULL, unbilled_usd REAL NOT NULL,
    result TEXT NOT NULL, reason TEXT NOT NULL, handed INTEGER NOT NULL, delivered INTEGER NOT NULL,
    created_at REAL NOT NULL, started_at REAL, running_since REAL, ended_at REAL
);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_by_request ON runs (request);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_card ON runs (card) WHERE card IS NOT NULL;
CREATE UNIQUE INDEX runs_by_number ON runs (channel, number) WHERE number IS NOT NULL;
CREATE INDEX runs_by_guild ON runs (guild) WHERE number IS NOT NULL;
CREATE INDEX runs_by_name ON runs (name) WHERE name != '';
CREATE INDEX runs_by_label ON runs (label) WHERE label != '';
CREATE INDEX unbilled_runs ON runs (unbilled_tokens) WHERE unbilled_tokens > 0;
CREATE INDEX live_runs_by_session ON runs (session) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_channel ON runs (channel) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_member ON runs (member, requester_session) WHERE ended_at IS NULL;
CREATE INDEX live_runs_by_guild ON runs (guild, status) WHERE ended_at IS NULL;

CREATE TABLE steps (
    run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    reply TEXT NOT NULL, results TEXT NOT NULL, in_flight INTEGER NOT NULL
);

CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    key TEXT NOT NULL, approval INTEGER NOT NULL, choices TEXT NOT NULL, expires_at REAL NOT NULL,
    post INTEGER NOT NULL, answer TEXT, closed INTEGER NOT NULL,
    UNIQUE (run, key)
);
CREATE INDEX open_questions ON questions (expires_at) WHERE NOT closed;

CREATE TABLE posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    purpose TEXT NOT NULL, priority INTEGER NOT NULL,
    account TEXT NOT NULL, channel TEXT NOT NULL, fallbacks TEXT NOT NULL, post TEXT NOT NULL, opens TEXT,
    session TEXT, run TEXT, due REAL, revision INTEGER NOT NULL, tried TEXT, tried_at REAL NOT NULL,
    message TEXT, by_webhook INTEGER NOT NULL, sent_at REAL NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX owed_posts ON posts (account, channel, priority) WHERE due IS NOT NULL;
CREATE INDEX posts_by_message ON posts (message) WHERE message IS NOT NULL;
CREATE INDEX posts_by_session ON posts (session) WHERE session IS NOT NULL;
CREATE INDEX drafts ON posts (run) WHERE purpose = 'draft';

-- Images in a transcript, files between agents, and files of a post. `run` is set on those that go with its result.
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT, run TEXT, name TEXT NOT NULL, created_at REAL NOT NULL, data BLOB NOT NULL
);
CREATE INDEX files_by_session ON files (session, run);

CREATE TABLE spend (
    day TEXT NOT NULL, guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL,
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (day, guild, member, agent)
) WITHOUT ROWID;
CREATE INDEX spend_by_member ON spend (day, member);

CREATE TABLE servers (
    guild TEXT PRIMARY KEY,
    paused INTEGER NOT NULL, log_channel TEXT, limits TEXT NOT NULL, blocked TEXT NOT NULL, warned_on TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE run_numbers (channel TEXT PRIMARY KEY, last INTEGER NOT NULL) WITHOUT ROWID;

-- Messages and commands that were acted on, so that a replay does nothing.
CREATE TABLE seen (key TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;

-- Where catching up starts, in each channel that an account has served.
CREATE TABLE cursors (
    account TEXT NOT NULL, channel TEXT NOT NULL, direct INTEGER NOT NULL, message INTEGER NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, channel)
) WITHOUT ROWID;

CREATE TABLE forgotten (
    member TEXT NOT NULL, guild TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (member, guild)
) WITHOUT ROWID;

-- Working directories whose sessions are gone and that are yet to be deleted.
CREATE TABLE trash (directory TEXT PRIMARY KEY, memo TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE heartbeat (at REAL NOT NULL);
INSERT INTO heartbeat VALUES (0);
