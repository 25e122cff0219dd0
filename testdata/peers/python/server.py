"""A FastMCP stdio server of both eras. Tools are named as in go-sdk's conformance server."""

import asyncio

import fastmcp
import mcp_types as types
from fastmcp import Context, FastMCP

FORM = types.ElicitRequestFormParams(
    message="Who are you?", requested_schema={"type": "object", "properties": {"name": {"type": "string"}}}
)
MESSAGES = [types.SamplingMessage(role="user", content=types.TextContent(text="Say something."))]

fastmcp.settings.check_for_updates = "off"
server = FastMCP("toolgate-peer")

for name in ("test_simple_text", "test_image_content", "test_audio_content"):
    server.tool(lambda: "a simple text response", name=name)


@server.tool
async def test_tool_with_progress(ctx: Context):
    for progress in (0, 50, 100):
        await ctx.report_progress(progress, 100)
        await asyncio.sleep(0.05)
    return "done"


async def ask(ctx, question, ask_directly):
    """A legacy server sends a request of its own. A modern one returns the question and is called again."""
    if ctx.session.protocol_version < "2026-07-28":
        return (await ask_directly()).model_dump_json()
    if ctx.input_responses:
        return ctx.input_responses["question"].model_dump_json()
    return types.InputRequiredResult(input_requests={"question": question}, request_state="asked")


@server.tool
async def elicit(ctx: Context):
    return await ask(ctx, types.ElicitRequest(params=FORM), lambda: ctx.session.elicit_form(FORM.message, FORM.requested_schema))


@server.tool
async def sample(ctx: Context):
    question = types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=MESSAGES, max_tokens=10))
    return await ask(ctx, question, lambda: ctx.session.create_message(MESSAGES, max_tokens=10))


@server.tool
async def roots(ctx: Context):
    return await ask(ctx, types.ListRootsRequest(), ctx.session.list_roots)


server.run(show_banner=False)
