import json


def test_mutation_leaves_a_trace(client):
    run = client.start_run(handler="echo", input=1)
    [trace] = client.list_traces_all(run_id=run["id"])
    assert (trace["operation"], trace["outcome"]) == ("start_run", "ok")
    assert client.get_trace(trace["id"]) == trace
    assert client.summarize_traces()["operations"][0]["outcomes"] == {"ok": 1}
    assert json.loads(client.export_traces().read()) == trace
