-- Format 2: first what changes in the tables of format 1, then the tables of new features.

ALTER TABLE requests ADD COLUMN unattended INTEGER NOT NULL DEFAULT 0;
CREATE INDEX requests_by_member ON requests (json_extract(member, '$.id'));

ALTER TABLE sessions ADD COLUMN model_chosen INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN scene TEXT NOT NULL DEFAULT '';

ALTER TABLE inbox ADD COLUMN steers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE inbox ADD COLUMN created_at REAL NOT NULL DEFAULT 0;
ALTER TABLE inbox ADD COLUMN place TEXT;
UPDATE inbox SET created_at = (SELECT touched_at FROM sessions WHERE key = session);

-- `told` says how people learnt a run's outcome, where `delivered` said only whether.
ALTER TABLE runs ADD COLUMN moderated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN unsaid TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN said_until INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN told TEXT;
UPDATE runs SET told = CASE
    WHEN NOT delivered THEN 'post'
    WHEN status = 'killed' THEN 'notice'
    WHEN status = 'done' AND result = '' THEN 'silence'
    WHEN handed THEN 'parent'
    ELSE 'post' END
WHERE delivered OR (kind = 'turn' AND ended_at IS NOT NULL);
ALTER TABLE runs DROP COLUMN delivered;

-- A row for each tool call of an open step that has begun, in place of the step's list of results.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL REFERENCES steps ON DELETE CASCADE,
    position INTEGER NOT NULL, in_flight INTEGER NOT NULL, result TEXT, images TEXT NOT NULL,
    UNIQUE (run, position)
);
INSERT INTO calls (run, position, in_flight, result, images)
    SELECT run, each.key, 0, each.value, '[]' FROM steps, json_each(results) AS each;
INSERT INTO calls (run, position, in_flight, images)
    SELECT run, json_array_length(results), in_flight, '[]' FROM steps
    WHERE json_array_length(results) < json_array_length(reply, '$.calls');
ALTER TABLE steps DROP COLUMN results;
ALTER TABLE steps DROP COLUMN in_flight;

-- Where `path` names a file in the home's contents/, that holds the content and `data` is empty.
ALTER TABLE files ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN path TEXT;
UPDATE files SET size = length(data);
CREATE INDEX files_on_disk ON files (path) WHERE path IS NOT NULL;

-- Members take turns in the outbox, and a block drops what one is owed in a server.
ALTER TABLE posts ADD COLUMN member TEXT NOT NULL DEFAULT '';
ALTER TABLE posts ADD COLUMN guild TEXT NOT NULL DEFAULT '';
UPDATE posts SET (member, guild) = (SELECT member, guild FROM runs WHERE id = posts.run)
WHERE due IS NOT NULL AND EXISTS (SELECT 1 FROM runs WHERE id = posts.run);
CREATE INDEX posted_notices ON posts (id) WHERE purpose = 'notice' AND due IS NULL AND post != '{"text": ""}';

-- Format 1 did not record that a model's task holds its session's words, nor that an orchestrator's partial work holds
-- its children's. Who had spoken by then is not known, so everyone who has spoken by now counts.
CREATE TEMP TABLE flows AS
    SELECT requester_session AS source, session AS target FROM runs WHERE parent IS NOT NULL
    UNION SELECT session, requester_session FROM runs WHERE number IS NOT NULL AND ended_at IS NOT NULL
        AND (parent IS NOT NULL OR EXISTS (SELECT 1 FROM runs AS child WHERE child.parent = runs.id));
CREATE INDEX temp.flows_by_source ON flows (source);
WITH RECURSIVE reached (session, member) AS (
    SELECT session, member FROM participants UNION SELECT target, member FROM reached JOIN flows ON source = session
)
INSERT OR IGNORE INTO participants SELECT session, member FROM reached WHERE session IN (SELECT key FROM sessions);
DROP TABLE flows;
CREATE INDEX participants_by_member ON participants (member);

-- What the limits keep back for each model call in flight, and what it would be charged after a crash.
-- It has too few rows to repay an index.
CREATE TABLE holds (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL,
    guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL, channel TEXT NOT NULL, request INTEGER, run TEXT,
    pool TEXT NOT NULL, most_usd REAL NOT NULL, most_tokens INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL
);
INSERT INTO holds
    SELECT NULL, coalesce(model, ''), guild, member, agent, asked_in, request, id, '', 0, 0, unbilled_tokens, 0, unbilled_usd
    FROM runs WHERE unbilled_tokens > 0;
DROP INDEX unbilled_runs;
ALTER TABLE runs DROP COLUMN unbilled_tokens;
ALTER TABLE runs DROP COLUMN unbilled_usd;

-- Spend by model, channel and pool too. Earlier rows have none of them.
ALTER TABLE spend RENAME TO earlier_spend;
CREATE TABLE spend (
    day TEXT NOT NULL, guild TEXT NOT NULL, member TEXT NOT NULL, agent TEXT NOT NULL,
    model TEXT NOT NULL DEFAULT '', channel TEXT NOT NULL DEFAULT '', pool TEXT NOT NULL DEFAULT '',
    usd REAL NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL,
    PRIMARY KEY (day, guild, member, agent, model, channel, pool)
) WITHOUT ROWID;
INSERT INTO spend (day, guild, member, agent, usd, tokens, calls) SELECT * FROM earlier_spend;
DROP TABLE earlier_spend;
CREATE INDEX spend_by_member ON spend (day, member);

-- A block says by whom and when it was made, in place of a list of members.
UPDATE servers SET blocked = (SELECT json_group_object(value, json_object()) FROM json_each(blocked));
-- Each pool has a budget warning of its own.
UPDATE servers SET warned_on = json_object('', warned_on);

-- Whose words a working directory may hold: their erasure is not over until it is deleted.
ALTER TABLE trash ADD COLUMN members TEXT NOT NULL DEFAULT '[]';

-- A leap of the clock that is not yet believed, and whether erased words may linger in the file.
ALTER TABLE heartbeat ADD COLUMN doubted REAL NOT NULL DEFAULT 0;
ALTER TABLE heartbeat ADD COLUMN doubted_since REAL NOT NULL DEFAULT 0;
ALTER TABLE heartbeat ADD COLUMN owes_repacking INTEGER NOT NULL DEFAULT 0;

-- Erasures that members have asked for and that are not finished.
CREATE TABLE forgettings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    member TEXT NOT NULL, guild TEXT, asker TEXT NOT NULL, place TEXT NOT NULL, message TEXT,
    sessions INTEGER NOT NULL, runs INTEGER NOT NULL, rows_gone INTEGER NOT NULL, excused INTEGER NOT NULL,
    deferred_until REAL NOT NULL, rest_kept_until REAL NOT NULL
);
CREATE INDEX forgettings_by_member ON forgettings (member);

-- Transcript entries up to `until` are out of sight since `/new`, and are yet to be deleted.
CREATE TABLE cleared (session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE, until INTEGER NOT NULL) WITHOUT ROWID;

-- An id is never used twice, since people and models may still hold that of an erased memory.
CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT, agents TEXT NOT NULL, scope TEXT NOT NULL, owner TEXT NOT NULL,
    text TEXT NOT NULL, author TEXT NOT NULL, author_name TEXT NOT NULL, guild TEXT NOT NULL, place TEXT NOT NULL,
    contributors TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX memories_by_owner ON memories (scope, owner);
CREATE INDEX memories_by_author ON memories (author, guild);
CREATE INDEX memories_by_guild ON memories (guild);
CREATE TABLE memory_contributors (
    member TEXT NOT NULL, memory INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE, PRIMARY KEY (member, memory)
) WITHOUT ROWID;
CREATE INDEX contributors_by_memory ON memory_contributors (memory);

-- Small print that waits for a request's next answer.
CREATE TABLE footnotes (
    request INTEGER NOT NULL, run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE, text TEXT NOT NULL,
    UNIQUE (request, text)
);
CREATE INDEX footnotes_by_run ON footnotes (run);

-- The posts at help desks.
CREATE TABLE tickets (
    id TEXT PRIMARY KEY, opening TEXT NOT NULL, channel TEXT NOT NULL, guild TEXT NOT NULL, author TEXT NOT NULL,
    silent INTEGER NOT NULL, escalated INTEGER NOT NULL, solved INTEGER NOT NULL, touched_at REAL NOT NULL
);
CREATE INDEX tickets_by_author ON tickets (author, channel);
CREATE INDEX tickets_by_age ON tickets (touched_at);

-- The patches that the bot made itself, and their way to a pull request.
CREATE TABLE patches (
    file INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE, run TEXT NOT NULL, number INTEGER,
    repo TEXT NOT NULL, base TEXT NOT NULL, onto TEXT NOT NULL, branch TEXT NOT NULL,
    replaces TEXT NOT NULL, workflows TEXT NOT NULL
);
CREATE TABLE publications (
    id INTEGER PRIMARY KEY AUTOINCREMENT, patch INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE,
    branch TEXT NOT NULL, run TEXT NOT NULL, question INTEGER, place TEXT NOT NULL, approver TEXT,
    title TEXT NOT NULL, body TEXT NOT NULL, attempts INTEGER NOT NULL, head TEXT NOT NULL, pushed INTEGER NOT NULL,
    number INTEGER, url TEXT NOT NULL, outcome TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX publications_by_patch ON publications (patch);
CREATE INDEX publications_by_branch ON publications (branch);
CREATE INDEX publications_by_question ON publications (question) WHERE question IS NOT NULL;
CREATE INDEX owed_publications ON publications (id) WHERE approver IS NOT NULL;

-- An id is never used twice, since an old Cancel button may still hold it.
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, member TEXT NOT NULL, guild TEXT NOT NULL,
    place TEXT NOT NULL, contributors TEXT NOT NULL, task TEXT NOT NULL, agent TEXT NOT NULL, remind INTEGER NOT NULL,
    cron TEXT NOT NULL, zone TEXT NOT NULL, steady INTEGER NOT NULL, due REAL NOT NULL, wake_at REAL,
    planned_at REAL NOT NULL, last_due REAL NOT NULL, paused TEXT NOT NULL, failures INTEGER NOT NULL, run TEXT
);
CREATE INDEX schedules_by_waking ON schedules (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX schedules_by_planning ON schedules (planned_at) WHERE cron != '';
CREATE INDEX schedules_by_member ON schedules (member);
CREATE INDEX schedules_by_guild ON schedules (guild);
CREATE INDEX schedules_by_run ON schedules (run) WHERE run IS NOT NULL;
CREATE INDEX schedules_that_quote ON schedules (contributors) WHERE contributors != '[]';
CREATE TABLE zones (member TEXT PRIMARY KEY, zone TEXT NOT NULL) WITHOUT ROWID;

-- What a webhook's call or the `cron` tool has done under a key, so that a repeat does nothing more.
CREATE TABLE receipts (key BLOB PRIMARY KEY, outcome TEXT NOT NULL, at REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX receipts_by_age ON receipts (at);
