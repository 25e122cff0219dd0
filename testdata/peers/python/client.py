"""A client on the official SDK. cmd/toolgate/e2e/protocol/matrix_test.go describes what it reads and prints.

Usage: PLAN=… python client.py legacy|modern
"""

import asyncio
import json
import os
import ssl
import sys

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def elicited(context, params):
    return types.ElicitResult(action="accept", content={"name": "elicited-name", "username": "elicited-name"})


async def sampled(context, params):
    return types.CreateMessageResult(role="assistant", model="none", content=types.TextContent(text="sampled-text"))


async def roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///listed-root")])


async def outcome(client, call):
    steps = []

    async def step(progress, total, message):
        steps.append(progress)

    try:
        result = await client.call_tool(call["name"], call["arguments"], progress_callback=step if call["progress"] else None)
    except Exception as error:
        return {"error": repr(error)}
    return {"result": result.model_dump(mode="json", by_alias=True), "progress": steps}


async def visit(target):
    trust = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {target['token']}"}, verify=trust, timeout=60) as web,
        Client(
            streamable_http_client(target["url"], http_client=web),
            mode="auto" if sys.argv[1] == "modern" else "legacy",
            elicitation_callback=elicited,
            sampling_callback=sampled,
            list_roots_callback=roots,
        ) as client,
    ):
        return {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "outcomes": [await outcome(client, call) for call in target["calls"]],
        }


async def main():
    visits = await asyncio.gather(*map(visit, json.loads(os.environ["PLAN"])), return_exceptions=True)
    print(json.dumps(visits, default=lambda error: {"error": repr(error)}))


asyncio.run(main())
