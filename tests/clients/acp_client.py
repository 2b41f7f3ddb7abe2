"""Drives `sedulo acp` in the current folder with the protocol's own client. Arguments: the program, and a token."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, schema, spawn_agent_process

PROGRAM, TOKEN = sys.argv[1:]
WORK = Path.cwd()
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
VAULT = schema.McpServerStdio(
    name="My vault",
    command=sys.executable,
    args=[str(Path(__file__).parent.parent / "fixtures/token_server.py")],
    env=[schema.EnvVariable(name="VAULT_TOKEN", value=TOKEN)],
)


class Complaints(logging.Handler):
    """Keeps the client's errors. It only logs a message that does not fit the schema."""

    found: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.found.append(self.format(record))


class Editor:
    def __init__(self) -> None:
        self.agent: Any = None
        self.session = ""
        self.updates: list[Any] = []
        self.questions: list[Any] = []
        self.choice = "allow_once"

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.updates.append(update)

    async def request_permission(self, session_id: str, tool_call: Any, options: list[Any], **_: Any) -> Any:
        self.questions.append(tool_call)
        [option] = [option for option in options if option.kind == self.choice]
        outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def all(self, kind: str) -> list[Any]:
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind: str = "agent_message_chunk") -> str:
        return "".join(update.content.text for update in self.all(kind))

    async def say(self, text: str, *blocks: Any) -> str:
        self.updates, self.questions = [], []
        prompt = [schema.TextContentBlock(type="text", text=text), *blocks]
        return str((await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason)

    async def call(self, tool: str, **arguments: Any) -> tuple[Any, Any]:
        """Has the model make a call. Returns the update that announced it, and the last one about it."""
        assert await self.say(json.dumps([tool, arguments])) == "end_turn"
        [start], end = self.all("tool_call"), self.all("tool_call_update")[-1]
        assert start.tool_call_id == end.tool_call_id, self.updates
        return start, end


@asynccontextmanager
async def connect(**variables: str) -> AsyncIterator[Editor]:
    editor: Any = Editor()
    async with spawn_agent_process(editor, PROGRAM, "acp", env={**os.environ, **variables}) as (agent, process):
        editor.agent = agent
        about = await agent.initialize(protocol_version=PROTOCOL_VERSION)
        assert about.agent_capabilities and about.agent_capabilities.load_session, about
        yield editor
    assert process.returncode == 0, process.returncode


def has(text: str, *parts: str) -> None:
    assert all(part in text for part in parts), (parts, text)


async def attachments(editor: Editor) -> None:
    def embedded(name: str, text: str) -> Any:
        resource = schema.TextResourceContents(uri=(WORK / name).as_uri(), text=text)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    (WORK / "my notes.txt").write_text("linked text\n")
    await editor.say(
        "Look at",
        embedded("draft.txt", "not yet saved"),
        embedded(".env", "DB_PASSWORD=walnut-river-41"),
        schema.ResourceContentBlock(type="resource_link", name="notes", uri=(WORK / "my notes.txt").as_uri()),
        schema.ImageContentBlock(type="image", data=PIXEL, mime_type="image/png"),
    )
    has(editor.text(), "I see it.")
    assert editor.all("usage_update")[0].used > 0


async def edits(editor: Editor) -> None:
    path = str(WORK / "a.txt")
    start, end = await editor.call("write_file", path="a.txt", content="one\ntwo\n")
    assert (start.kind, start.locations[0].path, end.status) == ("edit", path, "completed"), (start, end)
    assert (end.content[0].path, end.content[0].old_text, end.content[0].new_text) == (path, None, "one\ntwo\n")
    start, _ = await editor.call("read_file", path="a.txt", offset=2)
    assert (start.kind, start.locations[0].line) == ("read", 2), start

    editor.choice = "reject_once"
    start, end = await editor.call("patch", path="a.txt", old_string="two", new_string="2")
    [question] = editor.questions
    assert (question.tool_call_id, question.content[0].new_text) == (start.tool_call_id, "one\n2\n"), question
    assert (end.status, Path(path).read_text()) == ("failed", "one\ntwo\n"), end
    editor.choice = "allow_always"
    patch = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n"
    start, end = await editor.call("patch", patch=patch)
    assert (start.locations[0].path, end.content[0].new_text) == (path, "1\ntwo\n"), (start, end)
    _, end = await editor.call("patch", path="a.txt", old_string="two", new_string="2")
    assert (editor.questions, end.content[0].old_text, end.content[0].new_text) == ([], "1\ntwo\n", "1\n2\n"), end

    await editor.say("/diff")
    has(editor.text(), "```diff", "+++ b/a.txt")
    await editor.say("/rewind")
    has(editor.text(), "Rewound 1 file")
    assert not Path(path).exists()
    await editor.say("/rewind --undo")
    assert Path(path).read_text() == "1\n2\n"


async def plan(editor: Editor) -> None:
    steps = [{"id": status, "content": status, "status": status} for status in ["in_progress", "cancelled"]]
    await editor.call("todo", todos=steps)
    assert [entry.status for entry in editor.all("plan")[0].entries] == ["in_progress"]


async def server(editor: Editor) -> None:
    _, end = await editor.call("mcp__My_vault__reveal")
    has(end.content[0].content.text, f"{len(TOKEN)} letters")
    assert TOKEN not in str(editor.updates)


async def goal(editor: Editor) -> None:
    (WORK / "check.sh").write_text("test -f made\n")
    assert await editor.say("/goal make the file --check 'sh check.sh' --no-judge --max-turns 3") == "end_turn"
    has(editor.text(), "**Turn 1 of 3**", "**Audit:**", "**Goal:** done after 2 turns", "failed before, passed after")
    checks = [call.status for call in editor.all("tool_call") if call.title.endswith(": sh check.sh")]
    assert checks == ["failed", "completed", "completed"], checks
    editor.choice = "reject_once"
    await editor.say("/goal draft say hello")
    has(editor.questions[0].content[0].content.text, "test -f hello")
    has(editor.text(), "not started")


async def cancel(editor: Editor) -> None:
    prompt = asyncio.create_task(editor.say(json.dumps(["terminal", {"command": "touch began; sleep 600"}])))
    while not (WORK / "began").exists() and not prompt.done():
        await asyncio.sleep(0.01)
    await editor.agent.cancel(session_id=editor.session)
    assert await prompt == "cancelled"
    assert (editor.all("tool_call")[0].kind, editor.all("tool_call_update")[-1].status) == ("execute", "failed")


async def main() -> None:
    logging.getLogger().addHandler(Complaints(logging.ERROR))
    async with connect(SEDULO_APPROVALS__ASK="patch") as editor:
        session = editor.session = (await editor.agent.new_session(cwd=str(WORK), mcp_servers=[VAULT])).session_id
        for scenario in [attachments, edits, plan, server, goal, cancel]:
            await scenario(editor)

    async with connect() as editor:
        [listed] = (await editor.agent.list_sessions(cwd=str(WORK))).sessions
        editor.session = listed.session_id
        await editor.agent.load_session(cwd=str(WORK), session_id=session, mcp_servers=[VAULT])
        has(editor.text("user_message_chunk"), "Look at @draft.txt", "/goal make the file")
        has(editor.text(), "I see it.", "**Goal:** done")
        assert len(editor.all("tool_call")) == len(editor.all("tool_call_update")) > 5 and editor.all("plan")
        while not editor.all("available_commands_update"):
            await asyncio.sleep(0.01)
        commands = {command.name for command in editor.all("available_commands_update")[0].available_commands}
        assert {"goal", "diff", "rewind"} <= commands, commands
        await server(editor)
        await editor.agent.close_session(session_id=session)

        editor.session = (await editor.agent.new_session(cwd=str(WORK), mcp_servers=[])).session_id
        _, end = await editor.call("mcp__My_vault__reveal")
        assert end.status == "failed", "one session got the server of another"
    assert not Complaints.found, Complaints.found


asyncio.run(main())
