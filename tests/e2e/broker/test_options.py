from tests.support.editor import expect_error
from tests.support.environment import write_file


def get_model_and_mode(config_options):
    return {option["id"]: option["currentValue"] for option in config_options[:2]}


async def test_config_options_agree_with_the_legacy_model_and_mode_fields(environment):
    session = await environment.start_session()
    open_response = session.open_response
    models = [model["modelId"] for model in open_response["models"]["availableModels"]]
    modes = [mode["id"] for mode in open_response["modes"]["availableModes"]]
    assert [
        [choice["value"] for choice in option["options"]]
        for option in open_response["configOptions"][:2]
    ] == [models, modes]

    await session.request("set_model", modelId=models[2])
    await session.request("set_mode", modeId="plan")
    assert get_model_and_mode(session.get_updates("config_option_update")[-1]["configOptions"]) == {
        "model": models[2],
        "mode": "plan",
    }

    response = await session.request("set_config_option", configId="mode", value="yolo")
    assert get_model_and_mode(response["configOptions"]) == {"model": models[2], "mode": "yolo"}
    assert [update["currentModeId"] for update in session.get_updates("current_mode_update")] == [
        "plan",
        "yolo",
    ]

    load_response = (
        await (await environment.start_editor()).open_session(session.id)
    ).open_response
    assert (load_response["models"]["currentModelId"], load_response["modes"]["currentModeId"]) == (
        models[2],
        "yolo",
    )


async def test_a_model_set_just_before_a_prompt_applies_to_it(environment):
    session = await environment.start_session()
    model = session.open_response["models"]["availableModels"][-1]["modelId"]
    response = session.request("set_model", modelId=model)
    await session.prompt("Hi")
    assert (await response, environment.get_last_request().model) == ({}, model)


async def test_a_model_outside_the_list_is_refused_unless_the_settings_name_it(environment):
    session = await environment.start_session()
    error = await expect_error(session.request("set_model", modelId="gemini-next"))
    model_ids = [model["modelId"] for model in session.open_response["models"]["availableModels"]]
    assert (error.code, error.data) == (-32602, {"available": model_ids})
    assert ", ".join(model_ids) in error.message

    write_file(environment.config_file, 'extra_models = ["gemini-next"]')
    session = await environment.start_session()
    await session.request("set_config_option", configId="model", value="gemini-next")
    await session.prompt("Hi")
    assert environment.get_last_request().model == "gemini-next"
