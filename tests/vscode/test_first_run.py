import json
import shutil
import sys
from pathlib import Path

from playwright.async_api import expect

from tests.support.environment import write_file
from tests.support.programs import WHEELS
from tests.support.vscode import launch_vscode


async def test_missing_prerequisites_offer_recovery_actions_and_broker_is_installed(environment):
    env = {
        "PATH": str(environment.bin),
        "GEMINI_API_KEY": None,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(WHEELS),
    }
    async with launch_vscode(environment, settings={"geminiBroker.path": None}, env=env) as vscode:
        await vscode.run_command("Gemini: Open Chat")
        await vscode.get_button("Get Python").wait_for()
        await vscode.get_session_row("Python").wait_for()
        await expect(vscode.status_item).to_contain_text("Python not found")
        (environment.bin / "python3").symlink_to(Path(sys.executable).resolve())
        await vscode.get_button("Try again").click()
        await vscode.expect_text("Installing the broker")

        await vscode.get_button("Get Node.js").wait_for(timeout=240_000)
        await expect(vscode.get_session_row("Python")).to_have_count(0)
        (environment.bin / "node").symlink_to(shutil.which("node"))
        await vscode.get_button("Try again").click()

        await vscode.get_button("Enter an API key").click()
        await vscode.fill_input_box("Gemini API key", "typed-in-key")
        await vscode.chat.get_by_label("Model").wait_for()
        await vscode.send_prompt("Hello")
        await vscode.expect_text("Scripted reply.")

        assert environment.get_last_request().headers["x-goog-api-key"] == "typed-in-key"
        assert environment.find_files_containing("typed-in-key") == []


async def test_extension_is_inactive_in_untrusted_workspace(environment):
    async with launch_vscode(environment, is_trusted=False) as vscode:
        await vscode.page.get_by_role("button", name="No, I don't trust").click()
        await vscode.page.locator(".statusbar", has_text="Restricted Mode").wait_for()
        await expect(vscode.status_item).to_have_count(0)
        assert not environment.data_directory.exists()


async def test_files_in_additional_workspace_roots_are_readable(environment):
    other = write_file(environment.root / "other" / "fact.txt", "a fact from the other root").parent
    folders = [{"path": str(path)} for path in (environment.project, other)]
    workspace = write_file(
        environment.root / "both.code-workspace", json.dumps({"folders": folders})
    )
    async with launch_vscode(environment, workspace=workspace) as vscode:
        await vscode.open_chat()
        await expect(vscode.chat.locator(".workspace-root")).to_have_text(environment.project.name)
        await vscode.input.fill("Read @fact")
        await vscode.chat.get_by_role("option", name="other/fact.txt").click()
        await vscode.input.press("Enter")
        await vscode.expect_text("Scripted reply.")
        assert "a fact from the other root" in environment.get_last_request().get_text()

        await vscode.run_command("Gemini: New Chat")
        await vscode.expect_text("Ask Gemini")
        await vscode.chat.get_by_label("Model").wait_for()
        await vscode.open_file("fact.txt")
        await expect(vscode.chat.locator(".workspace-root")).to_have_text("other")
        await vscode.send_prompt("In the second root")
        await vscode.expect_text("Scripted reply.")
        [session] = environment.run_cli_json("sessions", "list", "second")
        assert session["cwd"] == str(other)


async def test_trust_is_requested_for_each_root(environment):
    environment.remove_trust_rules()
    roots = [environment.project, environment.root / "other"]
    for root in roots:
        write_file(root / "GEMINI.md", f"Rules of {root.name}")
    folders = [{"path": str(root)} for root in roots]
    workspace = write_file(
        environment.root / "both.code-workspace", json.dumps({"folders": folders})
    )
    async with launch_vscode(environment, workspace=workspace) as vscode:
        await vscode.open_chat()
        await vscode.send_prompt("Hello")
        for root, answer in zip(roots, ("Trust for this session", "Not now"), strict=True):
            await expect(vscode.chat.locator(".permission")).to_contain_text(f"{root}?")
            await vscode.get_button(answer).click()
        await vscode.expect_text("Scripted reply.")
        request_body = str(environment.get_last_request().body)
        assert [f"Rules of {root.name}" in request_body for root in roots] == [True, False]

        await vscode.reload_window()

        await vscode.expect_text(f"{roots[1]} is not trusted")
        await expect(vscode.transcript.locator(".tool.rejected")).to_have_count(1)
