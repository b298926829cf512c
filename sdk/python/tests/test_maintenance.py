def test_pruning_is_a_dry_run_until_told(client):
    client.commit_transaction(fences=[{"name": "email", "value": "a@example.com", "owner": "a"}])
    assert client.prune(older_than_seconds=0)["traces"] == 1
    assert len(client.list_traces_all(operation="commit_transaction")) == 1
    assert client.prune(older_than_seconds=0, kinds=["traces"], dry_run=False)["traces"] == 2
    assert client.list_traces_all(operation="commit_transaction") == []
    assert client.reconcile() == {"dry_run": True, "checked": 0, "terminated": 0, "lost": 0, "runs": []}
