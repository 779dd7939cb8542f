"""The VS Code extension, in real VS Code."""

import asyncio
import statistics
import time

from acp_clients.demo.model import build_text_reply
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import BROKERED, Row, create_environment, generate_chunk_texts
from tests.benchmarks.store import run_conversation
from tests.support.vscode import launch_vscode

# From each key press to the next painted frame.
RECORD_KEY_LATENCY = """input => {
    window.delays = [];
    input.addEventListener("keydown", ({timeStamp}) => requestAnimationFrame(
        () => setTimeout(() => delays.push(performance.now() - timeStamp))));
}"""


def benchmark_extension():
    with create_environment() as environment:
        with LeanClient(BROKERED, environment) as client:
            run_conversation(environment, client, 1000)
        yield from asyncio.run(measure_latencies(environment))


async def measure_latencies(environment):
    async with launch_vscode(environment) as vscode:
        await vscode.open_chat()
        durations_ms = []
        for _ in range(3):
            row = vscode.get_session_row("Question 0").last
            await row.hover()
            start_time = time.perf_counter()
            await row.click()
            await vscode.transcript.evaluate(
                """async () => { while (!document.body.textContent.includes("Answer 999"))
                    await new Promise(requestAnimationFrame) }"""
            )
            durations_ms.append((time.perf_counter() - start_time) * 1000)
            await vscode.run_command("Gemini: New Chat")
            await vscode.get_button("Close Question 0").click()
        rows = [
            Row("VS Code opens a 1,000-turn session", statistics.median(durations_ms), target=1000)
        ]

        environment.model.enqueue_replies(build_text_reply(*generate_chunk_texts(10_000)))
        await vscode.input.evaluate(RECORD_KEY_LATENCY)
        await vscode.send_prompt("Stream")
        await vscode.chat.locator(".markdown p").first.wait_for()
        while await vscode.chat.locator(".codicon-debug-stop").count():
            await vscode.input.press_sequentially("typing", delay=50)
        delays = await vscode.input.evaluate("() => delays")
        name = "VS Code, key to frame during 10,000 chunks, 95th percentile"
        return [*rows, Row(name, statistics.quantiles(delays, n=20)[-1], target=100)]
