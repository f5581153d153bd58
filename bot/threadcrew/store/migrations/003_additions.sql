-- Format 3.

ALTER TABLE runs ADD COLUMN agent_name TEXT NOT NULL DEFAULT '';
