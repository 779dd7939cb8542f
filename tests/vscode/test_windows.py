from playwright.async_api import expect

from tests.support.vscode import CHAT_FRAME, VsCodeWindow


async def test_editor_tab_notifies_when_hidden_and_is_restored(environment, vscode):
    release = environment.queue_paused_reply("Half")
    await vscode.send_prompt("First window")
    await vscode.expect_text("Half")
    await vscode.run_command("Gemini: Move Chat to Editor")
    tab = vscode.page.locator(".tabs-container .tab", has_text="First window")
    await tab.wait_for()
    await vscode.run_command("View: Toggle Primary Side Bar Visibility")
    await expect(vscode.page.locator(CHAT_FRAME)).to_have_count(1)
    await vscode.expect_text("Half")
    await vscode.run_command("Welcome: Open Walkthrough")
    await vscode.page.locator(".quick-input-list").get_by_text("with Gemini Broker").click()
    await vscode.page.get_by_text("Run several chats").first.wait_for()
    release()
    await vscode.page.get_by_role("button", name="Show Chat").click()
    await vscode.expect_text("Half and the rest.")
    await vscode.input.fill("My draft")
    await vscode.reload_window()
    await expect(vscode.input).to_have_value("My draft")
    await vscode.run_command("View: Close All Editors")
    await expect(tab).to_have_count(0)
    await vscode.open_chat()
    await expect(vscode.input).to_have_value("My draft")


async def test_chats_and_drafts_are_restored_per_window(vscode):
    await vscode.input.fill("My draft")
    second_page = await vscode.page.context.new_page()
    await second_page.goto(vscode.page.url)
    second = VsCodeWindow(second_page)
    await second.open_chat()
    await second.send_prompt("Second window")
    await second.expect_text("Scripted reply.")
    await vscode.reload_window()

    await expect(vscode.input).to_have_value("My draft")
    await expect(vscode.transcript.locator(".prompt")).to_have_count(0)
