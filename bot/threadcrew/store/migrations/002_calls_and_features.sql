-- Format 2.

SELECT 1;
