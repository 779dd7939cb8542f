import threading

import psutil
from playwright.async_api import expect

from acp_clients.demo.model import build_tool_reply
from tests.support.environment import write_file


async def wait_for_live_row(vscode, title, session_count=1):
    """Returns the first live row once both groups list `title`, so that no row shifts later."""
    rows = vscode.get_session_row(title)
    await expect(rows).to_have_count(2 * session_count)
    await expect(rows.filter(has_text="idle · pid")).to_have_count(session_count)
    return rows.first


async def get_row_button(row, name):
    await row.hover()
    return row.get_by_role("button", name=name)


async def click_row_button(row, name):
    await (await get_row_button(row, name)).click()


async def test_history_can_be_searched_renamed_forked_exported_and_deleted(environment, vscode):
    for text in ("About cats", "About dogs"):
        environment.run_terminal_turn(text)
    await vscode.run_command("Gemini: Search Sessions")
    await vscode.fill_input_box("Search sessions", "cats")
    await vscode.get_session_row("About cats").wait_for()
    await expect(vscode.get_session_row("About dogs")).to_have_count(0)
    await vscode.get_session_row("About cats").click()
    await vscode.expect_text("Scripted reply.")

    await click_row_button(await wait_for_live_row(vscode, "About cats"), "Rename")
    await vscode.fill_input_box("Rename session", "Renamed cats")
    await click_row_button(await wait_for_live_row(vscode, "Renamed cats"), "Fork")
    await expect(vscode.chat.locator(".tab")).to_have_text(["Renamed cats", "Fork of Renamed cats"])
    await vscode.expect_text("About cats")

    row = await wait_for_live_row(vscode, "Renamed cats", session_count=2)
    await row.click(button="right")
    await vscode.page.get_by_role("menuitem", name="Export as Markdown").click(delay=200)
    await expect(vscode.editor).to_contain_text("Scripted")

    await click_row_button(row, "Delete")
    await vscode.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    await expect(vscode.chat.locator(".tab")).to_have_count(0)
    assert len(environment.run_cli_json("sessions", "list", "cats")) == 1


async def test_row_commands_run_during_a_row_update_and_a_history_fetch(environment, vscode):
    await vscode.send_prompt("Mine")
    await wait_for_live_row(vscode, "Mine")
    other = await environment.start_session()
    await other.prompt("Theirs")
    await wait_for_live_row(vscode, "Theirs")
    await (await get_row_button(await wait_for_live_row(vscode, "Mine"), "Rename")).hover()

    await vscode.page.mouse.down()
    await other.request("set_title", title="Changed")
    await wait_for_live_row(vscode, "Changed")
    await vscode.page.mouse.up()

    await vscode.fill_input_box("Rename session", "Renamed")
    await wait_for_live_row(vscode, "Renamed")

    daemon = psutil.Process(environment.get_daemon_status()["pid"])
    daemon.suspend()
    try:
        await vscode.run_command("Gemini: Refresh Sessions")
        await click_row_button(vscode.get_session_row("Changed").last, "Rename")
        await vscode.fill_input_box("Rename session", "Third title")
    finally:
        daemon.resume()

    await wait_for_live_row(vscode, "Third title")


async def test_permission_request_in_hidden_chat_shows_notification(environment, vscode):
    release_event = threading.Event()
    environment.model.enqueue_replies(
        chunk
        for chunk in build_tool_reply("run_shell_command", command="touch ran")
        if release_event.wait(300)
    )
    await vscode.send_prompt("In the background")
    await vscode.get_button("Stop").wait_for()
    await vscode.run_command("Gemini: New Chat")
    await vscode.expect_text("Ask Gemini")

    release_event.set()

    await expect(vscode.status_item).to_contain_text("needs permission")
    await vscode.page.get_by_role("button", name="Review", exact=True).click()
    await expect(vscode.chat.locator(".permission")).to_contain_text("touch ran")
    await vscode.run_command("Gemini: New Chat")
    await vscode.expect_text("Ask Gemini")
    await vscode.status_item.click()
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch unseen"))
    await vscode.get_button("Allow").dblclick(delay=200)
    await environment.wait_for_file("ran")
    await expect(vscode.chat.locator(".permission")).to_contain_text("touch unseen")
    assert not (environment.project / "unseen").exists()

    for width in (300, 176):
        await vscode.resize_side_bar(width)
        await vscode.save_screenshot(f"side-bar-{width}")
        for control in (vscode.get_button("Send"), vscode.chat.get_by_label("Mode", exact=True)):
            await expect(control).to_be_in_viewport(ratio=1)
        await expect(vscode.chat.locator(".tab.active")).to_be_in_viewport(ratio=0.95)


async def test_selecting_live_terminal_session_reveals_its_terminal(environment, vscode):
    environment.set_gemini_settings(ide={"hasSeenNudge": True})
    write_file(environment.gemini_home / "state.json", '{"terminalSetupPromptShown": true}')
    environment.run_cli("hook", "install")
    await vscode.run_command("Terminal: Create New Terminal")
    terminal = vscode.page.locator(".terminal-wrapper.active .xterm-rows").first
    await expect(terminal).to_contain_text("project")
    await vscode.page.keyboard.type(f"{environment.bin}/gemini\n")
    live = vscode.get_session_row("gemini in a terminal")
    await expect(live).to_contain_text("idle · pid")
    await vscode.run_command("View: Toggle Panel Visibility")
    await expect(terminal).to_be_hidden()

    await live.click()

    await expect(terminal).to_be_visible()

    await vscode.run_command("View: Toggle Panel Visibility")
    await expect(terminal).to_be_hidden()
    await live.click(button="right")
    await vscode.page.get_by_role("menuitem", name="Continue in Terminal").click(delay=200)
    await expect(terminal).to_be_visible()
    await expect(vscode.page.locator(".terminal-wrapper")).to_have_count(1)

    await expect(terminal).to_contain_text("Type your message")
    await vscode.page.keyboard.type("Hello")
    await expect(terminal).to_contain_text("Hello")
    await vscode.page.keyboard.press("Enter", delay=200)
    await click_row_button(await wait_for_live_row(vscode, "Hello"), "Rename")
    await vscode.fill_input_box("Rename session", "Renamed")
    await wait_for_live_row(vscode, "Renamed")


async def test_continue_in_terminal(environment, vscode):
    await vscode.send_prompt("Begun in the panel")
    await vscode.expect_text("Scripted reply.")

    await (await wait_for_live_row(vscode, "Begun in the panel")).click(button="right")
    await vscode.page.get_by_role("menuitem", name="Continue in Terminal").click(delay=200)

    await expect(vscode.page.locator(".xterm-rows").first).to_contain_text("Ctrl-D")
    await vscode.page.keyboard.type("From the terminal\n")
    await vscode.expect_text("From the terminal")
