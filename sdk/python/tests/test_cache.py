from tenure._journal import Journal, JournalCache


def journal_of(size):
    journal, entry = Journal(), {"seq": 7, "key": "a", "kind": "value", "value": "x" * size}
    journal.add(entry, entry)
    return journal


def test_journal_that_was_used_longest_ago_makes_room():
    cache = JournalCache(most_bytes=25_000)
    cache.put("first", journal_of(10_000))
    cache.put("second", journal_of(10_000))
    cache.put("first", cache.take("first", 7))
    cache.put("third", journal_of(10_000))
    cache.put("too large", journal_of(30_000))
    assert [cache.take(run_id, 7).seq for run_id in ("first", "second", "third", "too large")] == [7, 0, 7, 0]


def test_journal_that_is_ahead_of_the_server_is_dropped():
    cache = JournalCache()
    cache.put("run", journal_of(1))
    assert cache.take("run", 6).entries == []
