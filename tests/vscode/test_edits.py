from playwright.async_api import expect

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.e2e.clients.test_worktrees import commit_project
from tests.support.environment import wait_until, write_file

ORIGINAL_TEXT = "one\r\ntwo\r\nthree\r\nfour\r\n"


async def request_edit(environment, vscode, content, name="a.txt"):
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path=name, content=content), build_text_reply("Over.")
    )
    await vscode.send_prompt("Edit")
    await vscode.get_button("Allow").wait_for()


async def test_reject_approve_undo_and_revert(environment, vscode):
    file = write_file(environment.project / "a.txt", ORIGINAL_TEXT)
    await request_edit(environment, vscode, "ONE\ntwo\nthree\nfour\n")
    await expect(vscode.chat.locator(".permission .added")).to_have_text("+ONE")
    await vscode.get_button("Open the diff of a.txt").click()
    await expect(
        vscode.page.locator(".monaco-diff-editor .modified .view-line").first
    ).to_have_text("ONE")
    await vscode.get_button("Reject").click()
    await vscode.expect_text("Over.")
    assert file.read_bytes().decode() == ORIGINAL_TEXT

    await vscode.run_command("View: Close All Editors")
    await vscode.open_file("a.txt")
    await request_edit(environment, vscode, "ONE\ntwo\nthree\nfour\n")
    await vscode.get_button("Allow").click()
    await vscode.expect_text("1 file changed")
    assert file.read_bytes().decode() == ORIGINAL_TEXT.replace("one", "ONE")

    await vscode.editor.click()
    await vscode.page.keyboard.press("Control+z")
    await expect(vscode.editor).to_contain_text("one")
    await vscode.page.keyboard.press("Control+y")
    await vscode.page.keyboard.press("Control+End")
    await vscode.page.keyboard.type("mine")
    await vscode.get_button("Revert a.txt").click()
    await wait_until(lambda: file.read_bytes().decode() == ORIGINAL_TEXT + "mine")


async def test_edit_preserves_unsaved_changes(environment, vscode):
    file = write_file(environment.project / "a.txt", "one\ntwo\nthree\n")
    await vscode.open_file("a.txt")
    await request_edit(environment, vscode, "ONE\ntwo\nthree\n")
    await vscode.editor.click()
    await vscode.page.keyboard.type("mine")
    await vscode.get_button("Allow").click()
    await vscode.expect_text("1 file changed")
    assert file.read_text() == "ONE\ntwo\nthree\nmine"

    await request_edit(environment, vscode, "theirs\ntwo\nthree\n")
    await vscode.editor.click()
    await vscode.page.keyboard.press("Control+Home")
    await vscode.page.keyboard.type("typed")
    await vscode.get_button("Allow").click()
    await expect(vscode.transcript.locator(".tool.failed")).to_have_count(1)
    await expect(vscode.editor).to_contain_text("typedONE")


async def test_a_new_file_is_created_and_reverted(environment, vscode):
    await request_edit(environment, vscode, "fresh\n", "new/b.txt")
    await expect(vscode.get_button("Allow")).to_be_focused()
    await expect(vscode.get_button("Allow")).to_be_enabled()
    await vscode.page.keyboard.press("Enter")
    await vscode.expect_text("1 file changed")
    await expect(vscode.input).to_be_focused()
    assert (environment.project / "new/b.txt").read_text() == "fresh\n"

    await vscode.get_button("Revert new/b.txt").click()
    await wait_until(lambda: not (environment.project / "new/b.txt").exists())


async def test_hunk_review_and_prompt_editing(environment, vscode):
    context = "".join(f"line {number}\n" for number in range(12))
    file = write_file(environment.project / "a.txt", f"first\n{context}last\n")
    await request_edit(environment, vscode, f"FIRST\n{context}LAST\n")
    await vscode.get_button("Allow").click()
    await vscode.get_button("Review").click()
    lenses = vscode.diff_editor.locator(".codelens-decoration a")

    await lenses.filter(has_text="Revert Hunk").first.click()
    await wait_until(lambda: file.read_text() == f"first\n{context}LAST\n")
    await vscode.save_screenshot("review")
    await lenses.filter(has_text="Undo").click()
    await wait_until(lambda: file.read_text() == f"FIRST\n{context}LAST\n")
    await lenses.filter(has_text="Keep File").click()
    await expect(vscode.chat.locator(".changes .kept")).to_contain_text("Kept")

    await vscode.get_button("Edit this prompt").click()
    await vscode.chat.get_by_label("Edited prompt").fill("Only explain")
    await vscode.get_button("Rewind and send").click()
    await vscode.answer_dialog("restores a.txt", "Conversation and Files")
    await vscode.expect_text("Scripted reply.")
    await expect(vscode.transcript.locator(".prompt")).to_have_text(["Only explain"])
    assert file.read_text() == f"first\n{context}last\n"
    assert "Over." not in environment.get_last_request().get_text()


async def test_session_review_files_only_rewind_and_fork_from_a_prompt(environment, vscode):
    file = write_file(environment.project / "a.txt", "one\n")
    commit_project(environment)
    await request_edit(environment, vscode, "two\n")
    await vscode.approve_request("two")
    await vscode.expect_text("1 file changed")
    command = "echo three > a.txt; echo generated > b.txt"
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command=command))
    await vscode.send_prompt("Generate")
    await vscode.approve_request(command)
    await vscode.expect_text("2 files changed")

    await vscode.run_command("Gemini: Review All Changes")
    old_texts = vscode.diff_editor.locator(".editor.original .view-lines")
    new_texts = vscode.diff_editor.locator(".editor.modified .view-lines")
    await expect(new_texts.filter(has_text="generated")).to_have_count(1)
    await expect(new_texts.filter(has_text="three")).to_have_count(1)
    await expect(old_texts.filter(has_text="one")).to_have_count(1)
    await vscode.save_screenshot("review-all")

    await vscode.get_button("Rewind to before this prompt").last.click()
    await vscode.answer_dialog("restores a.txt, b.txt", "Files Only")
    await expect(vscode.chat.locator(".changes .reverted")).to_have_count(2)
    assert file.read_text() == "two\n"
    assert not (environment.project / "b.txt").exists()
    await expect(vscode.transcript.locator(".prompt")).to_have_text(["Edit", "Generate"])

    await vscode.get_button("Fork from this prompt").last.click()
    await expect(vscode.chat.locator(".tab")).to_have_text(["Edit", "Fork of Edit"])
    await expect(vscode.transcript.locator(".prompt")).to_have_text(["Edit"])
    await expect(vscode.input).to_have_value("Generate")
    await vscode.input.press("Enter")
    await vscode.expect_text("Scripted reply.")
    assert "echo three" not in str(environment.get_last_request().body["contents"])
