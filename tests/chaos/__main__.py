"""`scripts/chaos [SEED] [--real-gemini]`: the full chaos run."""

import argparse
import asyncio
import tempfile

from acp_clients.demo.model import ScriptedModel
from tests.chaos.run import MAX_MEMORY_GROWTH, ChaosRun
from tests.support.environment import IsolatedEnvironment

ROUND_COUNT = 4
MAX_GROWTH_IN_LAST_ROUND = 1.15


async def run_with_fake_agents(run):
    initial_megabytes, round_megabytes = (await run.measure_idle_daemon())["megabytes"], []
    for index in range(ROUND_COUNT):
        await run.run_round(index, client_count=50, step_count=10, kills_daemon=index == 0)
        await run.check_sessions()
        max_megabytes = MAX_MEMORY_GROWTH * initial_megabytes
        if index == ROUND_COUNT - 1:
            max_megabytes = min(max_megabytes, MAX_GROWTH_IN_LAST_ROUND * max(round_megabytes))
        usage = await run.measure_idle_daemon(max_megabytes)
        round_megabytes.append(usage["megabytes"])
        print(f"Round {index + 1}:", usage, flush=True)


async def run_with_real_gemini(run):
    for index in range(ROUND_COUNT):
        await run.run_round(index, client_count=6, step_count=10, kills_daemon=index % 2 == 0)
    await run.check_model_contexts()
    await run.check_sessions()
    await run.wait_until_chat_files_close()


async def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos")
    parser.add_argument("seed", nargs="?", default="1")
    parser.add_argument("--real-gemini", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gb-") as root, ScriptedModel() as model:
        environment = IsolatedEnvironment(root, model)
        max_sessions = 30 if args.real_gemini else 200
        run = ChaosRun(
            environment, args.seed, max_sessions=max_sessions, uses_real_gemini=args.real_gemini
        )
        try:
            await (run_with_real_gemini if args.real_gemini else run_with_fake_agents)(run)
        finally:
            await environment.close()
    print(", ".join(f"{name} {count}" for name, count in sorted(run.counts.items())))


asyncio.run(main())
