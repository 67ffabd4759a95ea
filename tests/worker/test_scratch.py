from labelflip_worker.scratch import remove_abandoned_scratch, scratch_folder


def test_only_folders_that_nobody_holds_are_removed(tmp_path):
    with scratch_folder(tmp_path) as held:
        (held.parent / "abandoned" / "inner").mkdir(parents=True)
        remove_abandoned_scratch(tmp_path)
        assert list(held.parent.iterdir()) == [held]
    assert not held.exists()
