from playwright.async_api import expect

from tests.support.agent_model import DEFAULT_REPLY, ToolCall, serve_agent_model
from tests.support.other_agents import install_agent
from tests.support.vscode import launch_vscode


async def test_agent_is_chosen_per_chat_and_names_the_labels(environment):
    with serve_agent_model() as model:
        install_agent(environment, "claude", model)
        model.scripts["Create it"] = [ToolCall("Bash", {"command": "touch created; echo Done"})]
        async with launch_vscode(environment) as vscode:
            await vscode.open_chat()
            picker = vscode.chat.get_by_label("Agent", exact=True)
            await picker.select_option("claude")
            await vscode.expect_text("Ask Claude")
            await expect(vscode.status_item).to_contain_text("Claude")

            await vscode.send_prompt("Create it")

            await vscode.approve_request("touch created")
            await vscode.expect_text(DEFAULT_REPLY)
            assert (environment.project / "created").exists()
            await expect(picker).to_have_count(0)
            await vscode.get_session_row("· Claude").first.wait_for()
            await vscode.transcript.locator(".tool.completed summary").click()
            await expect(vscode.transcript.locator(".output")).to_have_text("Done")
            await vscode.save_screenshot("claude")

            await vscode.run_command("Gemini: New Chat with Agent")
            await vscode.page.locator(".quick-input-title", has_text="with an agent").wait_for()
            await vscode.page.get_by_role("option", name="Claude").click()
            await expect(picker).to_have_value("claude")
