from typing import get_args, get_type_hints

from threadcrew.store.store import open_store
from threadcrew.store.table import Table


async def test_the_columns_that_may_change_have_the_types_of_their_records_fields(tmp_path):
    async with open_store(tmp_path) as store:
        updates = [
            table.update for table in vars(store).values() if isinstance(table, Table) and hasattr(table, "update")
        ]
    assert len(updates) > 5
    for update in updates:
        record, changes, _ = get_type_hints(update).values()
        assert get_type_hints(get_args(changes)[0]).items() <= get_type_hints(record).items()
