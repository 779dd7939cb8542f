"""Questions, rejections, plans and todos."""

import json

from tests.e2e.parity.scripting import (
    build_call,
    build_shell_call,
    build_subagent_calls,
    enqueue_calls,
    run_calls,
    write_subagent,
)
from tests.support.editor import NOTICE_CAPABILITIES, never_respond, select_option
from tests.support.environment import write_file

FORM_CAPABILITIES = {**NOTICE_CAPABILITIES, "elicitation": {"form": {}}}
COLORS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
CHOICE = {"type": "choice", "header": "Color", "question": "Which color?", "options": COLORS}
MULTIPLE = {**CHOICE, "question": "Which colors?", "multiSelect": True}
TEXT = {"type": "text", "header": "Name", "question": "Which name?"}
YES_NO = {"type": "yesno", "header": "Tests", "question": "Add tests?"}


def build_question_call(*questions):
    return build_call("ask_user", questions=list(questions))


def parse_answers(result):
    return json.loads(json.loads(result)["response"]["output"])["answers"]


def list_tool_names(request):
    return [tool["name"] for tool in request.body["tools"][0]["functionDeclarations"]]


def reject_with_reason(reason):
    async def handle_request(params):
        return {
            **await select_option("reject_once")(params),
            "_meta": {"broker": {"reason": reason}},
        }

    return handle_request


def select_names(*names):
    remaining = list(names)

    async def handle_request(params):
        name = remaining.pop(0)
        option = next(option for option in params["options"] if option["name"] == name)
        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}

    return handle_request


async def test_a_form_is_answered_by_the_first_of_two_clients(environment):
    session = await environment.start_session(capabilities=FORM_CAPABILITIES)
    await session.prompt("Hello")
    other_editor = await environment.start_editor()
    other_editor.handlers["session/request_permission"] = never_respond
    other_session = await other_editor.open_session(session.id)

    async def fill_form(params):
        await other_session.wait_for_permission_request()
        content = {"q0": "Blue", "q1": ["Red"], "q1_other": "Green", "q2": "Ada", "q3": "No"}
        return {"action": "accept", "content": content}

    session.editor.handlers["elicitation/create"] = fill_form
    call = build_question_call(CHOICE, MULTIPLE, TEXT, YES_NO)
    [result] = await run_calls(environment, session, call)
    assert parse_answers(result) == {"0": "Blue", "1": "Red, Green", "2": "Ada", "3": "No"}
    await other_editor.wait_for(lambda: other_editor.get_calls("$/cancel_request"))

    session.editor.handlers["elicitation/create"] = never_respond
    enqueue_calls(environment, call)
    turn = session.prompt("Again")
    await session.editor.wait_for(lambda: len(session.editor.get_calls("elicitation/create")) == 2)
    session.cancel()
    assert (await turn)["stopReason"] == "cancelled"
    assert (await session.prompt("Continue"))["stopReason"] == "end_turn"


async def test_questions_become_permission_requests_without_the_capability(environment):
    session = await environment.start_session()
    await session.request("set_mode", modeId="yolo")
    session.editor.handlers["session/request_permission"] = select_names(
        "Blue", "Blue", "Done", "Yes", "Answer in the chat"
    )
    calls = build_question_call(CHOICE, MULTIPLE, YES_NO), build_question_call(TEXT)
    answered, deferred = await run_calls(environment, session, *calls)

    assert parse_answers(answered) == {"0": "Blue", "1": "Blue", "2": "Yes"}
    assert "in my next message" in deferred
    first, *_, last = session.editor.get_calls("session/request_permission")
    assert first["toolCall"]["title"] == "Which color?"
    assert "Red: Warm" in str(first["toolCall"]["content"])
    assert "Which name?" in str(last["toolCall"]["content"])


async def test_added_tools_are_not_offered_unattended_or_against_the_settings(environment):
    added_tools = {"ask_user", "write_todos"}
    assert environment.run_cli("exec", "--auto", "high", "Go").returncode == 0
    assert added_tools.isdisjoint(list_tool_names(environment.get_last_request()))

    environment.set_gemini_settings(useWriteTodos=False, tools={"exclude": ["ask_user"]})
    await (await environment.start_session()).prompt("Go")
    assert added_tools.isdisjoint(list_tool_names(environment.get_last_request()))


async def test_options_name_their_scope_and_a_rejection_carries_its_reason(environment):
    write_subagent(environment)
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = reject_with_reason("Use make")
    write = build_call("write_file", file_path="a.txt", content="a")
    results = await run_calls(environment, session, build_shell_call("sh a.sh && touch b"), write)

    assert all("The user says: Use make" in result for result in results)
    requests = session.editor.get_calls("session/request_permission")
    assert [request["options"][0]["name"] for request in requests] == [
        "Always allow `sh …`, `touch …` in this session",
        "Always allow edits in this session",
    ]

    async def reject_write(params):
        is_write = params["toolCall"]["name"] == "write_file"
        return await (reject_with_reason("Use b.txt") if is_write else select_option("allow_once"))(
            params
        )

    session.editor.handlers["session/request_permission"] = reject_write
    await run_calls(environment, session, *build_subagent_calls("scribe", write))
    assert "write_file call: Use b.txt" in environment.get_last_request().get_text()
    parent, step = session.get_updates("tool_call")[2:4]
    assert step["_meta"]["broker"]["parentToolCallId"] == parent["toolCallId"]
    parent_contents = [
        update.get("content")
        for update in session.get_updates("tool_call_update")
        if update["toolCallId"] == parent["toolCallId"]
    ]
    assert "- WriteFile" in str(parent_contents)
    assert not (environment.project / "a.txt").exists()


async def test_a_plan_is_shown_revised_and_approved(environment):
    environment.set_gemini_settings(general={"plan": {"directory": "plans"}})
    write_file(environment.project / "plans" / "plan.md", "# Plan\n\n1. Write it.\n")
    session = await environment.start_session()
    await session.request("set_mode", modeId="plan")
    exit_call = build_call("exit_plan_mode", plan_filename="plan.md")

    session.editor.handlers["session/request_permission"] = reject_with_reason("Add tests")
    [result] = await run_calls(environment, session, exit_call)
    assert "Add tests" in result
    assert "ask_user" in list_tool_names(environment.get_last_request())
    [request] = session.editor.get_calls("session/request_permission")
    assert request["toolCall"]["content"][0]["content"]["text"] == "# Plan\n\n1. Write it.\n"
    assert session.get_updates("current_mode_update")[-1]["currentModeId"] == "plan"

    session.editor.handlers["session/request_permission"] = select_option("allow_always")
    statuses = ("completed", "in_progress", "blocked", "cancelled")
    todos = [{"description": f"Step {status}", "status": status} for status in statuses]
    await run_calls(environment, session, exit_call, build_call("write_todos", todos=todos))
    assert session.get_updates("current_mode_update")[-1]["currentModeId"] == "autoEdit"
    assert environment.get_last_request().model.startswith("gemini-3")
    [plan] = session.get_updates("plan")
    assert [(entry["content"], entry["status"]) for entry in plan["entries"]] == [
        ("Step completed", "completed"),
        ("Step in_progress", "in_progress"),
        ("Step blocked (blocked)", "pending"),
    ]
