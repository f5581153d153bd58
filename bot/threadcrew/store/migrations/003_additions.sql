-- Format 3.

ALTER TABLE runs ADD COLUMN agent_name TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN plan TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN activity TEXT NOT NULL DEFAULT '';

-- The latest time by which data may be deleted, and when the clock last jumped away from it.
ALTER TABLE heartbeat RENAME COLUMN doubted TO trusted;
ALTER TABLE heartbeat RENAME COLUMN doubted_since TO jumped_at;
UPDATE heartbeat SET trusted = at - iif(at - jumped_at < 86400, trusted, 0);
ALTER TABLE schedules DROP COLUMN steady;
-- It is now a reading of the monotonic clock.
UPDATE runs SET running_since = NULL WHERE running_since IS NOT NULL;

-- The position of the tool call that asks. An older key ends in STEP.POSITION, or in that and ":answer".
ALTER TABLE questions ADD COLUMN position INTEGER;
UPDATE questions SET position = CAST(substr(key, instr(key, '.') + 1) AS INTEGER) WHERE key NOT LIKE 'acp:%';
ALTER TABLE questions ADD COLUMN call TEXT NOT NULL DEFAULT '';

ALTER TABLE servers ADD COLUMN paused_channels TEXT NOT NULL DEFAULT '[]';
ALTER TABLE servers ADD COLUMN paused_hooks TEXT NOT NULL DEFAULT '[]';

-- Words keep their source. A source is a JSON array: kind, id, member, server, channel and attachment.
ALTER TABLE transcript ADD COLUMN parts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE transcript ADD COLUMN origin TEXT NOT NULL DEFAULT '';
ALTER TABLE transcript ADD COLUMN reads TEXT NOT NULL DEFAULT '[]';
ALTER TABLE inbox ADD COLUMN parts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE steps ADD COLUMN reads TEXT NOT NULL DEFAULT '[]';
ALTER TABLE calls ADD COLUMN parts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE questions ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sessions ADD COLUMN summary_reads TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sessions ADD COLUMN place_entry INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_by_owner ON sessions (owner, key) WHERE owner != '';

-- Which rows hold the words of which source. `holder` is a table, and `row` a key in it.
CREATE TABLE sources (
    holder TEXT NOT NULL, row NOT NULL, id TEXT NOT NULL, member TEXT NOT NULL, channel TEXT NOT NULL,
    PRIMARY KEY (holder, row, id)
) WITHOUT ROWID;
CREATE INDEX sources_by_id ON sources (id);
CREATE INDEX sources_by_member ON sources (member);
CREATE INDEX sources_by_channel ON sources (channel);
-- Only a message's id is all digits.
CREATE INDEX source_messages ON sources (channel, CAST(id AS INTEGER)) WHERE id NOT GLOB '*[^0-9]*';

-- Each asker's working directory in a channel's session, and the files that the bot saved in any directory.
CREATE TABLE directories (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, member TEXT NOT NULL,
    directory TEXT NOT NULL, memo TEXT NOT NULL,
    UNIQUE (session, member)
);
CREATE INDEX directories_by_member ON directories (member);
CREATE TABLE saved_files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    directory TEXT NOT NULL, path TEXT NOT NULL, sources TEXT NOT NULL, shared TEXT, erased INTEGER NOT NULL
);
CREATE INDEX saved_files_by_session ON saved_files (session, directory);
CREATE INDEX owed_file_deletions ON saved_files (id) WHERE erased;

-- The + takes the column's type off the value. Otherwise SQLite cannot look `row` up, and reads all of the holder's.
CREATE TRIGGER transcript_unindexed AFTER DELETE ON transcript
BEGIN DELETE FROM sources WHERE holder = 'transcript' AND row = +old.id; END;
CREATE TRIGGER inbox_unindexed AFTER DELETE ON inbox
BEGIN DELETE FROM sources WHERE holder = 'inbox' AND row = +old.id; END;
CREATE TRIGGER calls_unindexed AFTER DELETE ON calls
BEGIN DELETE FROM sources WHERE holder = 'calls' AND row = +old.id; END;
CREATE TRIGGER questions_unindexed AFTER DELETE ON questions
BEGIN DELETE FROM sources WHERE holder = 'questions' AND row = +old.id; END;
CREATE TRIGGER runs_unindexed AFTER DELETE ON runs
BEGIN DELETE FROM sources WHERE holder = 'runs' AND row = +old.id; END;
CREATE TRIGGER requests_unindexed AFTER DELETE ON requests
BEGIN DELETE FROM sources WHERE holder = 'requests' AND row = +old.id; END;
CREATE TRIGGER saved_files_unindexed AFTER DELETE ON saved_files
BEGIN DELETE FROM sources WHERE holder = 'saved_files' AND row = +old.id; END;

-- Older text has one source for its whole session, which goes with any of the session's participants.
CREATE TEMP TABLE old_sources (session TEXT PRIMARY KEY, source TEXT);
INSERT INTO old_sources SELECT key, json_array(
    'old', 'old:' || key, '', coalesce(json_extract(place, '$.guild'), ''), coalesce(confined_to, json_extract(place, '$.channel')), ''
) FROM sessions;
UPDATE transcript SET origin = (SELECT source FROM old_sources WHERE session = transcript.session);
-- A turn's calls and results are its asker's alone.
UPDATE transcript SET reads = (SELECT json_array(json_array('turn', '', member, guild, asked_in, '')) FROM runs WHERE id = run)
WHERE json_array_length(message, '$.calls') AND EXISTS (SELECT 1 FROM runs WHERE id = run AND kind = 'turn');
UPDATE sessions SET summary_reads = (SELECT json_array(json(source)) FROM old_sources WHERE session = key) WHERE summary != '';
UPDATE sessions SET scene = '';
UPDATE runs SET sources = (
    SELECT json_array(json_array(
        iif(parent IS NULL, 'request', 'run'), coalesce(parent, message, 'request:' || requests.id), runs.member, guild, asked_in, ''
    )) FROM requests WHERE requests.id = request
) WHERE request IN (SELECT id FROM requests);
UPDATE inbox SET parts = json_array(json_object('text', text, 'reach', 'channel', 'sources', json_array(json(source))))
FROM old_sources WHERE old_sources.session = inbox.session;
-- A run cannot do without its unread task and its children's outcomes. They are its member's, but for a quoted message.
UPDATE inbox SET parts = json_array(
    json_object('text', substr(text, 1, opens - 1), 'end', '', 'reach', 'channel', 'sources', json(own)),
    json_set(json_extract(parts, '$[0]'), '$.text', substr(text, opens, closes - opens), '$.end', ''),
    json_object('text', substr(text, closes), 'reach', 'channel', 'sources', json(own))
) FROM (
    SELECT inbox.id AS item, sources AS own, max(instr(text, '<crew:replied_to'), 1) AS opens,
        iif(instr(text, '</crew:replied_to>'), instr(text, '</crew:replied_to>') + length('</crew:replied_to>'), 1) AS closes
    FROM inbox JOIN runs ON runs.id = inbox.run
    WHERE text GLOB '<crew:outcome *' OR (
        inbox.id = (SELECT min(id) FROM inbox AS first WHERE first.session = inbox.session AND first.run = inbox.run)
        AND NOT EXISTS (SELECT 1 FROM transcript WHERE transcript.session = inbox.session AND transcript.run = inbox.run)
    )
) WHERE item = inbox.id;
UPDATE calls SET result = '', parts = json_array(json_object('text', calls.result, 'sources', json_array(json(source))))
FROM runs JOIN old_sources USING (session) WHERE runs.id = calls.run AND calls.result != '';
UPDATE questions SET sources = json_array(json(source))
FROM runs JOIN old_sources USING (session) WHERE runs.id = questions.run AND answer IS NOT NULL AND NOT approval;
ALTER TABLE inbox DROP COLUMN text;
DROP TABLE old_sources;
INSERT INTO sources
    SELECT holder, row, json_extract(source, '$[1]'), json_extract(source, '$[2]'), json_extract(source, '$[4]')
    FROM (
        SELECT 'transcript' AS holder, id AS row, origin AS source FROM transcript
        UNION ALL SELECT 'runs', id, json_extract(sources, '$[0]') FROM runs
        UNION ALL SELECT 'calls', id, json_extract(parts, '$[0].sources[0]') FROM calls
        UNION ALL SELECT 'questions', id, json_extract(sources, '$[0]') FROM questions
        UNION ALL SELECT DISTINCT 'inbox', inbox.id, json_extract(value, '$.sources[0]') FROM inbox, json_each(parts)
    ) WHERE source IS NOT NULL;
-- All who have had a turn in a channel keep the directory that they shared.
INSERT INTO directories (session, member, directory, memo)
    SELECT DISTINCT key, member, directory, memo FROM sessions JOIN runs ON session = key WHERE kind = 'turn' AND guild != '';

ALTER TABLE requests ADD COLUMN unasked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN hindered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN skipping INTEGER NOT NULL DEFAULT 0;

-- How many calls of a webhook had each outcome in an hour. The server is empty where a call did not get that far.
CREATE TABLE hook_counts (
    hour REAL NOT NULL,
    hook TEXT NOT NULL,
    guild TEXT NOT NULL,
    outcome TEXT NOT NULL,
    calls INTEGER NOT NULL,
    PRIMARY KEY (hour, hook, guild, outcome)
) WITHOUT ROWID;

ALTER TABLE files ADD COLUMN origin TEXT;
-- Set while a run has the file from the one that it continues, and has yet to check that it may still send it.
ALTER TABLE files ADD COLUMN unchecked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN result_run TEXT;

-- A post names the sources of its words, and of each quote in it. An older one that is still owed is its member's.
ALTER TABLE posts ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
ALTER TABLE posts ADD COLUMN quotes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE posts ADD COLUMN redacted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE footnotes ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
UPDATE posts SET (member, guild) = (SELECT member, guild FROM runs WHERE id = posts.run)
WHERE member = '' AND EXISTS (SELECT 1 FROM runs WHERE id = posts.run);
UPDATE posts SET sources = json_array(json_array('answer', 'answer:' || coalesce(run, id), member, guild, channel, ''))
WHERE member != '' AND purpose IN ('notice', 'result', 'question', 'draft') AND (run IS NOT NULL OR due IS NOT NULL);
INSERT INTO sources SELECT 'posts', id, json_extract(sources, '$[0][1]'), member, channel FROM posts
WHERE sources != '[]';
CREATE TRIGGER posts_unindexed AFTER DELETE ON posts
BEGIN DELETE FROM sources WHERE holder = 'posts' AND row = +old.id; END;
DROP INDEX posted_notices;
CREATE INDEX posted_notices ON posts (id) WHERE purpose = 'notice' AND due IS NULL AND post != '{"text": ""}' AND quotes = '[]';

-- A thread's name is the words of the member who opened it.
CREATE INDEX requests_by_title ON requests (json_extract(place, '$.author')) WHERE json_extract(place, '$.author') IS NOT NULL;
CREATE INDEX sessions_by_title ON sessions (json_extract(place, '$.author')) WHERE json_extract(place, '$.author') IS NOT NULL;

-- The threads that runs have read from elsewhere. A channel's deletion names none of the threads that go with it.
CREATE TABLE read_threads (parent TEXT NOT NULL, thread TEXT NOT NULL, at REAL NOT NULL, PRIMARY KEY (parent, thread)) WITHOUT ROWID;
CREATE INDEX read_threads_by_age ON read_threads (at);

-- Deletions and edits that were too large for one transaction, and are yet to be finished.
CREATE TABLE deletions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    selects TEXT NOT NULL, value TEXT NOT NULL, kinds TEXT NOT NULL, file TEXT, new_text TEXT, new_task TEXT NOT NULL
);
-- When each stored message was last edited, as far as the bot has followed it.
CREATE TABLE edits (message TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX edits_by_age ON edits (at);
-- The typed commands whose private reply is on its way. The reply itself is never stored.
CREATE TABLE owed_replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT NOT NULL, member TEXT NOT NULL, message TEXT NOT NULL
);
-- A thread's name may quote a task, and is stored with each request and session in it.
CREATE INDEX requests_by_thread ON requests (json_extract(place, '$.channel')) WHERE json_extract(place, '$.parent') IS NOT NULL;
CREATE INDEX sessions_in_thread ON sessions (json_extract(place, '$.channel')) WHERE json_extract(place, '$.parent') IS NOT NULL;

-- Deleted words that moderators may read for a week.
CREATE TABLE evidence (
    id INTEGER PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    member TEXT NOT NULL, guild TEXT NOT NULL, sources TEXT NOT NULL, text TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX evidence_by_session ON evidence (session);
CREATE INDEX evidence_by_member ON evidence (member);
CREATE INDEX evidence_by_age ON evidence (created_at);

-- A memory or a schedule is its author's alone. A memory names the closed places that its turn had read.
DROP INDEX schedules_that_quote;
ALTER TABLE schedules DROP COLUMN contributors;
DROP TABLE memory_contributors;
ALTER TABLE memories DROP COLUMN contributors;
ALTER TABLE memories ADD COLUMN drawn_from TEXT NOT NULL DEFAULT '[]';

-- The members whose messages reach a model only if they address the bot.
CREATE TABLE opt_outs (member TEXT PRIMARY KEY, at REAL NOT NULL) WITHOUT ROWID;

-- How the crew did. A period is the time in which an agent had one model and one persona.
-- A tier that has a model of its own has its own periods.
CREATE TABLE periods (
    id INTEGER PRIMARY KEY, agent TEXT NOT NULL, model TEXT NOT NULL, child_model TEXT NOT NULL, persona TEXT NOT NULL,
    tier TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX periods_by_agent ON periods (agent);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, period INTEGER NOT NULL, member TEXT NOT NULL, guild TEXT NOT NULL,
    post TEXT NOT NULL, answered INTEGER NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX answers_by_member ON answers (member);
CREATE INDEX answers_by_post ON answers (post);
CREATE INDEX runs_by_age ON runs (created_at);
CREATE INDEX answers_by_period ON answers (period, answered, created_at, guild);
CREATE TABLE votes (
    id INTEGER PRIMARY KEY, answer INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE, member TEXT NOT NULL,
    guild TEXT NOT NULL, channel TEXT NOT NULL, message TEXT NOT NULL, emoji TEXT NOT NULL, is_up INTEGER NOT NULL,
    created_at REAL NOT NULL
);
CREATE INDEX votes_by_answer ON votes (answer, member);
CREATE INDEX votes_by_member ON votes (member);
CREATE INDEX votes_by_message ON votes (message);
CREATE INDEX down_votes ON votes (created_at) WHERE NOT is_up;
ALTER TABLE tickets ADD COLUMN created_at REAL NOT NULL DEFAULT 0;
ALTER TABLE tickets ADD COLUMN escalated_at REAL NOT NULL DEFAULT 0;
ALTER TABLE tickets ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;
CREATE INDEX tickets_by_channel ON tickets (channel, touched_at);
UPDATE tickets SET created_at = touched_at;
-- Copied from a post's answers: the period of the first, or 0, and whether any was given.
ALTER TABLE tickets ADD COLUMN period INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tickets ADD COLUMN answered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tickets ADD COLUMN offered INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unhelped_tickets ON tickets (max(created_at, escalated_at)) WHERE escalated OR NOT answered;

-- Counts the stored votes and tickets, so that a report need not read them. `day` is the start of the answer's or the post's.
CREATE TABLE daily_feedback (
    day INTEGER NOT NULL, guild TEXT NOT NULL, period INTEGER NOT NULL,
    up INTEGER NOT NULL, down INTEGER NOT NULL, solved INTEGER NOT NULL, escalated INTEGER NOT NULL,
    PRIMARY KEY (day, guild, period)
) WITHOUT ROWID;
CREATE VIEW feedback_changes (at, guild, period, up, down, solved, escalated) AS SELECT 0, '', 0, 0, 0, 0, 0 WHERE FALSE;
CREATE TRIGGER feedback_counted INSTEAD OF INSERT ON feedback_changes WHEN new.up OR new.down OR new.solved OR new.escalated
BEGIN
    INSERT INTO daily_feedback VALUES (
        CAST(new.at / 86400 AS INTEGER) * 86400, new.guild, new.period, new.up, new.down, new.solved, new.escalated
    ) ON CONFLICT DO UPDATE SET
        up = up + excluded.up, down = down + excluded.down,
        solved = solved + excluded.solved, escalated = escalated + excluded.escalated;
END;
-- A member's latest reaction to an answer takes the place of their one before, and gives it back when it goes.
CREATE VIEW vote_changes (id, answer, member, is_up, sign) AS SELECT 0, 0, '', 0, 0 WHERE FALSE;
CREATE TRIGGER vote_counted INSTEAD OF INSERT ON vote_changes
WHEN NOT EXISTS (SELECT 1 FROM votes WHERE answer = new.answer AND member = new.member AND id > new.id)
BEGIN
    INSERT INTO feedback_changes
    SELECT created_at, guild, period, new.sign * (new.is_up - (earlier IS 1)), new.sign * ((NOT new.is_up) - (earlier IS 0)), 0, 0
    FROM answers, (SELECT (
        SELECT is_up FROM votes WHERE answer = new.answer AND member = new.member AND id < new.id ORDER BY id DESC
    ) AS earlier) WHERE answers.id = new.answer;
END;
CREATE TRIGGER vote_added AFTER INSERT ON votes
BEGIN INSERT INTO vote_changes VALUES (new.id, new.answer, new.member, new.is_up, 1); END;
CREATE TRIGGER vote_deleted AFTER DELETE ON votes
BEGIN INSERT INTO vote_changes VALUES (old.id, old.answer, old.member, old.is_up, -1); END;
-- The foreign key would delete them only once the answer, and so their day, is gone.
CREATE TRIGGER answer_deleted BEFORE DELETE ON answers BEGIN DELETE FROM votes WHERE answer = old.id; END;
CREATE TRIGGER ticket_added AFTER INSERT ON tickets
BEGIN INSERT INTO feedback_changes VALUES (new.created_at, new.guild, new.period, 0, 0, new.solved, new.escalated); END;
CREATE TRIGGER ticket_changed AFTER UPDATE OF created_at, period, solved, escalated ON tickets
BEGIN
    INSERT INTO feedback_changes VALUES
        (old.created_at, old.guild, old.period, 0, 0, -old.solved, -old.escalated),
        (new.created_at, new.guild, new.period, 0, 0, new.solved, new.escalated);
END;
CREATE TRIGGER ticket_deleted AFTER DELETE ON tickets
BEGIN INSERT INTO feedback_changes VALUES (old.created_at, old.guild, old.period, 0, 0, -old.solved, -old.escalated); END;
INSERT INTO feedback_changes SELECT created_at, guild, period, 0, 0, solved, escalated FROM tickets;

-- Questions and answers that people have taught. An id is never used twice, since it names a source.
CREATE TABLE taught (
    id INTEGER PRIMARY KEY AUTOINCREMENT, question TEXT NOT NULL, answer TEXT NOT NULL, teacher TEXT NOT NULL,
    guild TEXT NOT NULL, place TEXT NOT NULL, post TEXT NOT NULL, message TEXT NOT NULL UNIQUE, link TEXT NOT NULL,
    sources TEXT NOT NULL, verbatim TEXT NOT NULL, created_at REAL NOT NULL
);
CREATE INDEX taught_by_guild ON taught (guild);
CREATE INDEX taught_by_post ON taught (post);
CREATE TRIGGER taught_unindexed AFTER DELETE ON taught
BEGIN DELETE FROM sources WHERE holder = 'taught' AND row = +old.id; END;

ALTER TABLE spend ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;

-- When each model call and tool call of a run began, how long it took and what it cost. It holds nobody's words.
CREATE TABLE timings (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, position INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL, started_at REAL NOT NULL, seconds REAL NOT NULL, failed INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, usd REAL NOT NULL,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;

-- Counts the stored runs that have ended and have no parent, so that a chart need not read them.
CREATE TABLE daily_outcomes (
    day TEXT NOT NULL, status TEXT NOT NULL, seconds INTEGER NOT NULL, runs INTEGER NOT NULL,
    PRIMARY KEY (day, status, seconds)
) WITHOUT ROWID;
CREATE VIEW outcome_changes (created_at, status, seconds, runs) AS SELECT 0, '', 0, 0 WHERE FALSE;
CREATE TRIGGER outcome_counted INSTEAD OF INSERT ON outcome_changes
BEGIN
    INSERT INTO daily_outcomes VALUES (
        coalesce(date(new.created_at, 'unixepoch'), ''), new.status,
        iif(new.seconds < 60, round(max(new.seconds, 0)), round(new.seconds / 60) * 60), new.runs
    ) ON CONFLICT DO UPDATE SET runs = runs + excluded.runs;
END;
CREATE TRIGGER run_ended AFTER UPDATE OF ended_at ON runs
WHEN new.parent IS NULL AND old.ended_at IS NULL AND new.ended_at IS NOT NULL
BEGIN INSERT INTO outcome_changes VALUES (new.created_at, new.status, new.ended_at - new.created_at, 1); END;
CREATE TRIGGER run_uncounted AFTER DELETE ON runs WHEN old.parent IS NULL AND old.ended_at IS NOT NULL
BEGIN INSERT INTO outcome_changes VALUES (old.created_at, old.status, old.ended_at - old.created_at, -1); END;
INSERT INTO outcome_changes
    SELECT created_at, status, ended_at - created_at, 1 FROM runs WHERE parent IS NULL AND ended_at IS NOT NULL;

-- A file that is copied out of a working directory for another run goes with its sources.
ALTER TABLE files ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';
CREATE TRIGGER files_unindexed AFTER DELETE ON files WHEN old.sources != '[]'
BEGIN DELETE FROM sources WHERE holder = 'files' AND row = +old.id; END;

-- Where the bot's own words are among a run's, these have them in its server's language.
ALTER TABLE runs ADD COLUMN local_title TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN local_result TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN local_reason TEXT NOT NULL DEFAULT '';

ALTER TABLE runs ADD COLUMN has_answer INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET has_answer = 1 WHERE status = 'done' AND result != '';

-- The patch that a patch replaces was named in words.
ALTER TABLE patches ADD COLUMN replaced_number INTEGER;
UPDATE patches SET replaced_number = CASE replaces
    WHEN 'its earlier patch' THEN coalesce(number, 0)
    ELSE CAST(substr(replaces, instr(replaces, '#') + 1) AS INTEGER)
END WHERE replaces != '';
ALTER TABLE patches DROP COLUMN replaces;

-- The passages and memories that a run had beside its request, for its log.
CREATE TABLE contexts (run TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE, parts TEXT NOT NULL);
CREATE TRIGGER contexts_unindexed AFTER DELETE ON contexts
BEGIN DELETE FROM sources WHERE holder = 'contexts' AND row = +old.run; END;

-- The latest commands and refused messages. Repeats within an hour share a row, which describes the last of them.
CREATE TABLE request_log (
    id INTEGER PRIMARY KEY, hour INTEGER NOT NULL, member TEXT NOT NULL, channel TEXT NOT NULL, command TEXT NOT NULL,
    cause TEXT NOT NULL, guild TEXT NOT NULL, member_name TEXT NOT NULL, place TEXT NOT NULL, message TEXT,
    reason TEXT NOT NULL, times INTEGER NOT NULL, at REAL NOT NULL,
    UNIQUE (hour, member, channel, command, cause)
);
