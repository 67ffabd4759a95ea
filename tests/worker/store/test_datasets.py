import pytest

from labelflip.errors import InputError, NotFoundError
from labelflip_worker.store import datasets, discards, schema
from labelflip_worker.store.files import table_file
from labelflip_worker.store.idempotency import IdempotencyKey, KeyTakenError, find_resource
from tests.support.records import TENANT, add_dataset, backdate, has_file, listed, write_file


def test_a_tenant_finds_only_its_own(store):
    older, theirs, newer = add_dataset(store), add_dataset(store, "theirs"), add_dataset(store)
    total, page = listed(store, schema.datasets)
    assert (total, [dataset.id for dataset in page]) == (2, [newer, older])
    for dataset_id in (theirs, "", "a\0b", older + "\n"):
        with pytest.raises(NotFoundError):
            datasets.get_dataset(store, TENANT, dataset_id)


def test_a_file_whose_record_was_never_made_is_removed_when_due(store):
    kept = add_dataset(store)
    with datasets.reserve_dataset(store) as abandoned:
        write_file(store, table_file(abandoned))
    discards.remove_due(store)
    assert has_file(store, table_file(abandoned))

    backdate(store, schema.discarded_files.c.due_at, 10**6)
    discards.remove_due(store)
    assert (has_file(store, table_file(kept)), has_file(store, table_file(abandoned))) == (True, False)


def test_an_idempotency_key_is_taken_once_for_each_tenant(store):
    key = IdempotencyKey(TENANT, "key", "request")
    first = add_dataset(store, key=key)
    with pytest.raises(KeyTakenError):
        add_dataset(store, key=key)
    assert listed(store, schema.datasets)[0] == 1
    assert find_resource(store, key) == first
    assert find_resource(store, IdempotencyKey("theirs", "key", "request")) is None
    with pytest.raises(InputError, match="different request"):
        find_resource(store, IdempotencyKey(TENANT, "key", "another request"))


def test_a_file_that_cannot_be_removed_holds_up_no_other(store, monkeypatch):
    names = []
    for _ in range(3):
        with datasets.reserve_dataset(store) as abandoned:
            names.append(table_file(abandoned))
            write_file(store, names[-1])
    backdate(store, schema.discarded_files.c.due_at, 10**6)
    remove = type(store.files).remove

    def remove_all_but_one(files, name):
        if name == names[1]:
            raise PermissionError
        remove(files, name)

    with monkeypatch.context() as patched:
        patched.setattr(type(store.files), "remove", remove_all_but_one)
        discards.remove_due(store)
    assert [has_file(store, name) for name in names] == [False, True, False]
    discards.remove_due(store)
    assert not has_file(store, names[1])
