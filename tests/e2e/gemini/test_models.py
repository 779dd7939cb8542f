import json

from tests.support.editor import expect_error
from tests.support.environment import write_file


def count_starts(environment):
    return environment.read_logs().count("started in")


async def test_the_list_has_the_sessions_models_and_the_cli_context_limits(environment):
    models = environment.run_cli_json("models")
    session = await environment.start_session()
    assert [model["id"] for model in models] == [
        model["modelId"] for model in session.open_response["models"]["availableModels"]
    ]
    cli_models = json.loads(environment.run("gemini", "--list-models", "-o", "json").stdout)
    assert {model["id"]: model["contextLimits"] for model in models} == {
        model["id"]: model["contextLimits"] for model in cli_models
    }
    response = await session.editor.request("_broker/models")
    assert ([model["id"] for model in response["models"]], response["stale"]) == (
        [model["id"] for model in models],
        False,
    )
    assert f"{models[0]['contextLimits']['inputTokens']:,}" in environment.run_cli("models").stdout
    assert environment.run_cli_json("sessions", "list", "--empty")[1:] == []


def test_the_cache_is_keyed_by_binary_and_credentials_and_expires(faulty_environment):
    def is_fetched(*args, **env):
        initial_start_count = count_starts(faulty_environment)
        faulty_environment.run_cli_json("models", "--no-daemon", *args, env=env)
        return count_starts(faulty_environment) > initial_start_count

    assert is_fetched()
    assert not is_fetched()
    assert is_fetched("--refresh")
    assert is_fetched(GEMINI_API_KEY="another-key")
    assert is_fetched(GEMINI_BROKER_MODELS_TTL_SECONDS="0.001")
    faulty_environment.use_faulty_agent()
    assert is_fetched()
    assert "another-key" not in "".join(
        path.read_text() for path in faulty_environment.data_directory.glob("models/*")
    )


async def test_after_a_failure_the_last_list_is_served_stale_and_retries_back_off(
    faulty_environment,
):
    write_file(faulty_environment.project / "refuse-to-start", "")
    editor = await faulty_environment.start_editor(
        "--models-ttl-seconds=0.001", "--max-idle-children=0"
    )
    assert (
        "simulated startup failure"
        in (await expect_error(editor.request("_broker/models"))).message
    )
    (faulty_environment.project / "refuse-to-start").unlink()
    fresh = await editor.request("_broker/models", {"refresh": True})

    write_file(faulty_environment.project / "refuse-to-start", "")
    stale = await editor.request("_broker/models")
    initial_start_count = count_starts(faulty_environment)
    assert await editor.request("_broker/models") == stale
    assert count_starts(faulty_environment) == initial_start_count
    assert (stale["models"], stale["stale"], "simulated startup failure" in stale["error"]) == (
        fresh["models"],
        True,
        True,
    )
