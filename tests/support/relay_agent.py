"""An agent that a test controls through `_relay/request`, for requests that no real one sends.

That request's `method` and `params` are sent to the client, and the response is returned unchanged.
"""

import json
import sys
import uuid


def send_message(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def main():
    login = {"id": "login", "name": "Log in", "type": "terminal", "args": ["sign-in"]}
    if sys.argv[1:] == login["args"]:
        sys.exit(7)
    for message in map(json.loads, sys.stdin):
        method, params = message.get("method"), message.get("params")
        if method is None:
            send_message(id=json.loads(message["id"]), result=message)
        elif method == "_relay/request":
            forwarded = {"sessionId": params["sessionId"], **params["params"]}
            send_message(id=json.dumps(message["id"]), method=params["method"], params=forwarded)
        elif method == "_relay/update":
            send_message(method="session/update", params=params)
            send_message(id=message["id"], result={})
        elif "id" in message:
            result = {"protocolVersion": 1, "authMethods": [login], "sessionId": str(uuid.uuid4())}
            send_message(id=message["id"], result=result)


main()
