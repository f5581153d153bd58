import re
from dataclasses import replace

from tests.engine.erasure_checks import count_rows
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.engine.feature import Feature
from threadcrew.engine.privacy.tables import list_rules
from threadcrew.features import import_all_features
from threadcrew.store.table_rules import GoesWith, OfMember, OlderThan, TableRule


def list_all_rules(harness):
    return list_rules(replace(harness.crew, features=import_all_features()))


def add_notes_feature(harness):
    """Give Ann and Bob more than a batch of notes each, in this server and in another."""
    rule = TableRule("notes", erase=OfMember("author"), expire=OlderThan("at"))
    harness.crew.features += (Feature(name="notes", tables=(rule,)),)
    harness.store._db.execute("CREATE TABLE notes (author, guild, at)")
    for row in [(member.id, guild, harness.clock.now()) for member in (ANN, BOB) for guild in ("5", "6")] * 60:
        harness.store._db.execute("INSERT INTO notes VALUES (?, ?, ?)", row)


async def test_every_table_declares_once_how_it_is_erased_and_expired(harness):
    await harness.open()
    stored = harness.store._db.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    )
    assert sorted(rule.name for rule in list_all_rules(harness)) == sorted(name for (name,) in stored)


async def test_a_table_that_goes_with_another_has_a_foreign_key_that_deletes_it(harness):
    await harness.open()
    parents = "SELECT \"table\" FROM pragma_foreign_key_list(?) WHERE on_delete = 'CASCADE'"
    for rule in list_all_rules(harness):
        for how in (rule.erase, rule.expire):
            if isinstance(how, GoesWith):
                assert (how.table,) in harness.store._db.execute(parents, (rule.name,)).fetchall(), rule.name


async def test_an_erasure_reaches_every_table_with_sources_from_the_start(harness):
    await harness.open()
    harness.engine._use_features(import_all_features())
    triggers = harness.store._db.execute("SELECT group_concat(sql) FROM sqlite_master WHERE type = 'trigger'")
    indexed = re.findall(r"DELETE FROM sources WHERE holder = '(\w+)'", triggers.fetchone()[0])
    assert set(indexed) == harness.store._db.sourced_tables.keys()


async def test_a_declared_table_loses_the_rows_of_a_member_who_is_forgotten(harness):
    await harness.open()
    add_notes_feature(harness)
    await harness.command("/crew forget")
    assert count_rows(harness, "notes") == count_rows(harness, f"notes WHERE author = '{BOB.id}'") == 120


async def test_a_moderators_forget_takes_a_declared_tables_rows_of_one_server(harness):
    await harness.open()
    add_notes_feature(harness)
    await harness.command(f"/crew forget <@{ANN.id}>", MOD)
    anns = f"notes WHERE author = '{ANN.id}'"
    assert count_rows(harness, anns) == count_rows(harness, f"{anns} AND guild = '6'") == 60


async def test_a_declared_table_expires(harness):
    await harness.open(retention_days=1)
    add_notes_feature(harness)
    await harness.pass_time(3600)
    assert count_rows(harness, "notes") == 240
    await harness.pass_time(2 * 86400)
    assert count_rows(harness, "notes") == 0


async def test_a_table_that_a_function_erases_says_what_is_exported(harness):
    await harness.open()
    assert [rule.name for rule in list_all_rules(harness) if callable(rule.erase) and rule.export is None] == []
