"""The smallest MCP host with tasks: it calls a tool, puts its questions to you, and prints the result.

source .tenure/env
python3 mcp_host.py approval_v1 '{"message": "Ship it?"}'
"""

import json
import os
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}},
}


def call(method: str, **params: Any) -> Any:
    headers = {
        "Authorization": f"Bearer {os.environ['TENURE_API_KEY']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "Mcp-Protocol-Version": "2026-07-28",
        "Mcp-Method": method,
        "Mcp-Name": params.get("name") or params["taskId"],
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": META}})
    try:
        with urlopen(Request(f"{os.environ['TENURE_URL']}/mcp", body.encode(), headers)) as response:
            answer = json.loads(response.read().rpartition(b"\ndata: ")[2])
    except HTTPError as error:
        sys.exit(error.read().decode())
    except OSError as error:
        if method == "tools/call":
            sys.exit(f"Tenure is not answering: {error}")
        time.sleep(1)  # The task outlives the server, and these calls are safe to repeat.
        return call(method, **params)
    return answer.get("result") or sys.exit(answer["error"]["message"])


def fill(message: str, schema: dict[str, Any]) -> dict[str, Any]:
    print(message)
    form: dict[str, Any] = {}
    for name, field in schema["properties"].items():
        if field["type"] == "boolean":
            form[name] = input(f"{name} (y/n): ").lower().startswith("y")
        elif text := input(f"{name}: "):
            form[name] = text if field["type"] == "string" else json.loads(text)
    return form


if len(sys.argv) != 3 or "TENURE_URL" not in os.environ:
    sys.exit(__doc__)
result = call("tools/call", name=sys.argv[1], arguments=json.loads(sys.argv[2]))
if task_id := result.get("taskId"):
    print("task", task_id)
    while (task := call("tasks/get", taskId=task_id))["status"] in ("working", "input_required"):
        for key, request in task.get("inputRequests", {}).items():
            content = fill(request["params"]["message"], request["params"]["requestedSchema"])
            call("tasks/update", taskId=task_id, inputResponses={key: {"action": "accept", "content": content}})
        time.sleep(task["pollIntervalMs"] / 1000)
    result = task.get("result") or sys.exit(task["statusMessage"])
print(result["content"][0]["text"])
sys.exit(result.get("isError", False))
