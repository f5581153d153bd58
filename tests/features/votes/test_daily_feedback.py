"""The stored sums of votes and tickets, against the rows that they count."""

import random

from threadcrew.store.quality import IS_LATEST_VOTE

CHANGES = (
    "INSERT OR IGNORE INTO answers VALUES (:n, :n, :n % 2 + 1, 'asker', '5', :n, TRUE, :n * 40000)",
    *["INSERT INTO votes SELECT NULL, id, :member, '5', '', '', '', :flag, 0 FROM answers WHERE id = :n"] * 4,
    "DELETE FROM votes WHERE answer = :n AND is_up = :flag",
    "DELETE FROM votes WHERE answer > :n AND member = :member",
    "DELETE FROM answers WHERE id = :n AND :flag",
    "INSERT OR IGNORE INTO tickets VALUES (:n, '', '', '5', '', FALSE, FALSE, :flag, 0, :n * 40000, 0, 0, 0, FALSE, 0)",
    "UPDATE tickets SET solved = :flag WHERE id = :n",
    "UPDATE tickets SET escalated = TRUE, period = :member WHERE id = :n",
    "DELETE FROM tickets WHERE id = :n AND :flag",
)
STORED = """SELECT day / 86400, period, up, down, solved, escalated FROM daily_feedback
    WHERE up OR down OR solved OR escalated ORDER BY 1, 2"""
COUNTED = f"""SELECT CAST(at / 86400 AS INTEGER), period, sum(up), sum(down), sum(solved), sum(escalated) FROM (
    SELECT answers.created_at AS at, period, is_up AS up, NOT is_up AS down, 0 AS solved, 0 AS escalated
    FROM answers JOIN votes ON answer = answers.id WHERE {IS_LATEST_VOTE}
    UNION ALL SELECT created_at, period, 0, 0, solved, escalated FROM tickets WHERE solved OR escalated
) GROUP BY 1, 2"""


async def test_the_sums_follow_any_series_of_changes(harness):
    await harness.open()
    execute, dice = harness.store._db.execute, random.Random(1)
    for _ in range(2000):
        execute(
            dice.choice(CHANGES), {"n": dice.randint(1, 4), "member": dice.randint(1, 2), "flag": dice.randint(0, 1)}
        )
        assert execute(STORED).fetchall() == execute(COUNTED).fetchall()
