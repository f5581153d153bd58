-- Format 3.

ALTER TABLE runs ADD COLUMN agent_name TEXT NOT NULL DEFAULT '';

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

ALTER TABLE servers ADD COLUMN paused_channels TEXT NOT NULL DEFAULT '[]';
ALTER TABLE servers ADD COLUMN paused_hooks TEXT NOT NULL DEFAULT '[]';
