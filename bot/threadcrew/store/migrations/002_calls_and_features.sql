-- Format 2.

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

ALTER TABLE inbox ADD COLUMN steers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE inbox ADD COLUMN created_at REAL NOT NULL DEFAULT 0;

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

ALTER TABLE sessions ADD COLUMN model_chosen INTEGER NOT NULL DEFAULT 0;

ALTER TABLE runs ADD COLUMN moderated INTEGER NOT NULL DEFAULT 0;
