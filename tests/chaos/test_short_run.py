from tests.chaos.run import ACTION_WEIGHTS, MAX_MEMORY_GROWTH, SECOND_AGENT_FLAGS, ChaosRun

SUCCESS_COUNTS = (
    "accepted_steering",
    "reverted_files",
    "rewound_turns",
    "finished_v1_turns",
    "finished_v2_turns",
)


async def test_fake_agents_cause_no_data_loss_or_resource_leak(environment):
    run = ChaosRun(environment, "1", max_sessions=30)
    initial_megabytes = (await run.measure_idle_daemon())["megabytes"]

    await run.run_sequentially(ACTION_WEIGHTS)
    await run.run_sequentially(["revert_edit"], agent_flags=SECOND_AGENT_FLAGS, protocol_version=2)
    for index in range(2):
        await run.run_round(index, client_count=8, step_count=6, kills_daemon=index == 0)

    await run.check_sessions()
    await run.measure_idle_daemon(MAX_MEMORY_GROWTH * initial_megabytes)
    assert [name for name in SUCCESS_COUNTS if not run.counts[name]] == []
    assert run.counts["finished_second_agent_turns"]
    assert run.counts["applied_worktrees"]


async def test_the_real_gemini_loses_no_data_and_isolates_approvals(environment):
    run = ChaosRun(environment, "1", max_sessions=8, uses_real_gemini=True)

    # The sessions of both calls share one process, and use the same tools.
    await run.run_sequentially(["steer_turn", "revert_edit", "rewind_turn"], "allow_always")
    await run.run_sequentially(["steer_turn", "rewind_turn"], "reject_once", protocol_version=2)
    await run.run_round(0, client_count=3, step_count=5, kills_daemon=True)

    await run.check_model_contexts()
    await run.check_sessions()
    await run.wait_until_chat_files_close()
    assert [name for name in SUCCESS_COUNTS if not run.counts[name]] == []
