"""Starts a refund, approves it and prints its result."""

from tenure import Client

client = Client()
run = client.start_run(handler="refund", input={"order_id": "A-1", "amount": 12.5})

for wait in client.wait_for_run(run["id"], until="question")["waiting"]:
    print(wait["question"]["message"])
    client.answer_question(run["id"], question_id=wait["key"], action="accept", payload={"approved": True})

print(client.wait_for_result(run["id"])["status"])
