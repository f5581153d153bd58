from threadcrew.store.backup_archive import restore_archive, write_archive
from threadcrew.store.store import open_store
from threadcrew.store.stored_files import MAX_INLINE_BYTES, list_content_files

BIG = b"big" * MAX_INLINE_BYTES


async def test_big_contents_are_files_and_a_sweep_takes_only_those_with_no_row(tmp_path):
    async with open_store(tmp_path) as store:
        async with store.files.stage([BIG, b"small", BIG + b"never added"]) as (big, small, _):
            await store.files.delete_orphans()
            ids = [store.files.add("f", content, "s", result_of="r") for content in (big, small, BIG + b"made")]
        await store.files.delete_orphans()
        assert [await store.files.read(file) for file in ids] == [BIG, b"small", BIG + b"made"]
        assert [file.size for file in store.files.of_result("s", "r")] == [len(BIG), 5, len(BIG) + 4]
        assert len(list_content_files(tmp_path)) == 2
        assert store._db.execute("SELECT total(length(data)) FROM files").fetchone() == (5,)
        store.files.detach("s", "r", "f")
        await store.files.delete_orphans()
        assert not list_content_files(tmp_path) and await store.files.read(ids[0]) is None


async def test_a_backup_holds_big_contents(tmp_path):
    async with open_store(tmp_path / "old") as store:
        file = store.files.add("f", BIG, "s")
        await write_archive(tmp_path / "backup.tgz", tmp_path / "old", [])
    await restore_archive(tmp_path / "backup.tgz", tmp_path / "new")
    async with open_store(tmp_path / "new") as store:
        assert await store.files.read(file) == BIG
