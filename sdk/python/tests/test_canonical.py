import pytest

from tenure import APIError

ORDER = {"type": "order", "id": "a/1"}


def test_change_is_committed_delivered_and_restored(client, tmp_path):
    write = {**ORDER, "data": {"total": 9007199254740993}, "indexes": {"total": 7}, "if_absent": True}
    receipt = client.commit_transaction(
        documents=[write],
        fences=[{"name": "invoice", "value": "1", "owner": "a/1"}],
        outbox=[{"topic": "orders", "key": "a/1", "payload": "placed", "max_attempts": 1}],
    )
    with pytest.raises(APIError) as stale:
        client.commit_transaction(documents=[write])
    assert stale.value.status == 412
    document = client.get_document(**ORDER)
    assert document["data"] == write["data"]
    assert client.query_documents_all(range={"index": "total", "gte": 7}) == [document]
    assert client.list_document_revisions_all(**ORDER) == [document]

    def lease():
        [event] = client.lease_outbox_events(topic="orders")["items"]
        assert event["id"] == receipt["outbox"][0]["id"]
        return {"id": event["id"], "lease_token": event["lease_token"]}

    held = lease()
    assert client.renew_outbox_event(**held, lease_seconds=60)["state"] == "leased"
    client.nack_outbox_event(**held, error="no route")
    assert [event["last_error"] for event in client.query_outbox_events_all(state="dead")] == ["no route"]
    client.replay_outbox_event(id=held["id"])
    assert client.ack_outbox_event(**lease())["state"] == "delivered"

    client.export_canonical().save(tmp_path / "export")
    assert client.restore_canonical((tmp_path / "export").read_bytes(), namespace="copy")["events"] == 1
    assert client.get_document(**ORDER, namespace="copy") == document
