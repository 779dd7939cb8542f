from playwright.async_api import expect

from acp_clients.demo.model import build_text_reply, build_tool_reply

QUESTION = {
    "header": "Database",
    "question": "Which database should the cart use?",
    "type": "choice",
    "options": [
        {"label": "SQLite", "description": "One file, no server"},
        {"label": "Postgres", "description": "Concurrent writers"},
    ],
}
TODOS = [
    {"description": "Choose a database", "status": "completed"},
    {"description": "Install the driver", "status": "in_progress"},
]


async def test_question_steering_todos_and_rejection_reason(environment, vscode):
    environment.model.enqueue_replies(
        build_tool_reply("ask_user", questions=[QUESTION]),
        build_tool_reply("write_todos", todos=TODOS),
        build_tool_reply("run_shell_command", command="touch installed"),
        build_text_reply("Over."),
    )
    await vscode.send_prompt("Store the cart")
    await vscode.chat.get_by_role("radio", name="Postgres").check()
    for text in ("Prefer async", "Never sent"):
        await vscode.send_prompt(text)
    await vscode.get_button("Remove this queued prompt").nth(1).click()
    await expect(vscode.chat.locator(".queued")).to_have_text(["Prefer async"])
    await vscode.save_screenshot("question")
    await vscode.get_button("Steer with this prompt now").click()
    await expect(vscode.chat.locator(".queued")).to_have_count(0)
    await vscode.get_button("Submit").click()

    await expect(vscode.get_button("Reject")).to_be_enabled()
    reason = vscode.chat.get_by_label("Reason for rejecting")
    await reason.fill("Use uv")
    await vscode.save_screenshot("reason")
    await reason.press("Enter")

    await vscode.expect_text("Over.")
    await vscode.expect_text("1 of 2 done")
    await expect(vscode.transcript.locator(".tool.rejected")).to_have_count(1)
    await expect(vscode.transcript.locator(".prompt")).to_have_text(
        ["Store the cart", "Prefer async"]
    )
    parts = environment.get_last_request().get_parts()
    results = str([part["functionResponse"] for part in parts if "functionResponse" in part])
    assert "Postgres" in results
    assert "Use uv" in results
    assert "Prefer async" in str(parts)
