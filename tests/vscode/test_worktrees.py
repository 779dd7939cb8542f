from playwright.async_api import expect

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.e2e.clients.test_worktrees import commit_project
from tests.support.environment import wait_until, write_file


async def test_worktree_is_created_reviewed_applied_and_removed(environment, vscode):
    file = write_file(environment.project / "a.txt", "one\ntwo\nthree\nfour\n")
    await vscode.run_command("Gemini: New Chat in Worktree")
    await vscode.expect_notification("A worktree needs a git repository")
    commit_project(environment)
    await vscode.run_command("Gemini: New Chat in Worktree")
    await expect(vscode.chat.locator(".workspace-root")).to_contain_text("task-")
    [worktree] = environment.project.glob(".gemini/worktrees/task-*")
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="ONE\ntwo\nthree\nfour\n"),
        build_text_reply("Over."),
    )
    await vscode.input.fill("Edit @a.t")
    await vscode.chat.get_by_role("option", name="a.txt").click()
    await vscode.get_button("Remove a.txt").wait_for()
    await vscode.input.press("Enter")
    await vscode.approve_request("ONE")
    await vscode.expect_text("1 file changed")
    assert file.read_text().startswith("one")

    await vscode.get_button("Review the worktree's changes").click()
    await expect(vscode.diff_editor.locator(".editor.modified .view-lines")).to_contain_text("ONE")
    await vscode.save_screenshot("worktree")
    file.write_text("uno\ntwo\nthree\nfour\n")
    await vscode.get_button("Apply the worktree's changes to the project").click()
    await vscode.expect_notification("These files conflict: a.txt")

    await vscode.get_button("Remove the worktree").click()
    await vscode.answer_dialog("closes the chat", "Remove")
    await vscode.answer_dialog("unapplied changes", "Cancel")
    await vscode.expect_text("Over.")

    file.write_text("one\ntwo\nthree\nmine\n")
    await vscode.get_button("Apply the worktree's changes to the project").click()
    await vscode.expect_notification("to 1 file")
    assert file.read_text() == "ONE\ntwo\nthree\nmine\n"
    await vscode.get_button("Remove the worktree").click()
    await vscode.answer_dialog("closes the chat", "Remove")
    await wait_until(lambda: not worktree.exists())
