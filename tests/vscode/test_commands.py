from playwright.async_api import expect

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.support.environment import write_file
from tests.support.vscode import launch_vscode

TEST_SCRIPT = r"""printf '\033[32mPASS\033[0m a\n\033[1;31m<b>FAIL</b>\033[m b\n'; exit 3"""


async def test_commands_show_colours_and_exit_codes_and_stop_separately(environment, vscode):
    write_file(environment.project / "serve.sh", r"printf '\033[32mListening\n'; sleep 600")
    write_file(environment.project / "test.sh", TEST_SCRIPT)
    environment.model.enqueue_replies(
        build_tool_reply("run_shell_command", command="sh serve.sh"),
        build_tool_reply("run_shell_command", command="sh test.sh"),
        build_text_reply("Over."),
    )
    await vscode.send_prompt("Test it")
    await vscode.approve_request("sh serve.sh")
    running = vscode.transcript.locator(".tool.in_progress")
    await expect(running.get_by_text("Listening")).to_have_css("color", "rgb(16, 124, 16)")

    await vscode.get_button("Stop this command").dblclick()

    await expect(vscode.transcript.locator(".tool.cancelled")).to_contain_text("Listening")
    await vscode.approve_request("sh test.sh")
    await vscode.expect_text("Over.")
    failed = vscode.transcript.locator(".tool.failed")
    await expect(failed.locator(".result")).to_have_text("exit 3")
    await expect(failed.locator(".output")).to_have_text("PASS a <b>FAIL</b> b")
    await expect(failed.get_by_text("<b>FAIL</b>")).to_have_css("color", "rgb(205, 49, 49)")
    await expect(vscode.page.locator(".notification-toast")).to_have_count(0)


async def test_mcp_status_and_plan_approval(environment):
    server = environment.describe_mcp_server()
    environment.set_gemini_settings(
        general={"plan": {"directory": "plans"}},
        mcpServers={"probe": {"command": server["command"], "args": server["args"]}},
    )
    write_file(environment.project / "plans" / "plan.md", "# Plan\n\n1. Write it.\n")
    environment.model.enqueue_replies(
        *[build_tool_reply("exit_plan_mode", plan_filename="plan.md") for _ in range(2)],
        build_text_reply("Over."),
    )
    async with launch_vscode(environment) as vscode:
        await vscode.open_chat()
        mode = vscode.chat.get_by_label("Mode", exact=True)
        await mode.select_option("plan")
        await vscode.send_prompt("Plan it")
        await expect(vscode.chat.locator(".permission li")).to_have_text("Write it.")
        await expect(vscode.chat.locator(".permission .primary")).to_be_enabled()
        await vscode.save_screenshot("plan")
        await vscode.chat.get_by_label("Comment on the plan").fill("Add tests")
        await vscode.chat.get_by_label("Comment on the plan").press("Enter")
        await expect(vscode.transcript.locator(".tool")).to_have_count(2)
        assert "Add tests" in str(environment.get_last_request().get_parts())
        await expect(mode).to_have_value("plan")

        await vscode.approve_request("Write it.")

        await vscode.expect_text("Over.")
        await expect(mode).to_have_value("default")
        await vscode.run_command("Gemini: Show MCP Servers")
        server_row = vscode.page.locator(".quick-input-list .monaco-list-row", has_text="probe")
        await expect(server_row).to_contain_text("connected · 3 tools")
