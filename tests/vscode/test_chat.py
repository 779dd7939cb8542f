from playwright.async_api import expect

from acp_clients.demo.model import HttpError, build_chunk, build_text_reply, build_tool_reply
from tests.support.environment import kill_process, write_file
from tests.support.programs import GEMINI_VERSION

UNSAFE_MARKDOWN = """\
<script>document.title = "ran"</script><img src=x onerror="document.title = 'ran'">

[run](command:workbench.action.terminal.new) [js](javascript:alert(1)) [v](vscode://x/y)
<command:workbench.action.quit> ![pixel](https://example.com/pixel.png)

<button data-action="insertText">x</button> [web](https://example.com) [file](a.py#L2)

```"><img src=x>
<b>code</b>
```
The end."""
GITHUB_MARKDOWN = """\
# Report
## Tasks
- [x] Parse
- [ ] Test
### Timings
| Step | Seconds |
|---|--:|
| Build<br>and link | 12 |
"""


async def test_turn_with_model_picker_slash_command_and_prompt_history(environment, vscode):
    write_file(environment.project / "a.py", "")
    await vscode.open_file("a.py")
    await vscode.chat.get_by_label("Model").select_option(index=2)
    model = await vscode.chat.get_by_label("Model").input_value()
    await expect(vscode.status_item).to_contain_text(model)
    environment.model.enqueue_replies(
        [
            build_chunk({"text": "**Planning** secret thoughts", "thought": True}),
            *build_tool_reply("list_directory", dir_path="."),
        ],
        build_text_reply(
            "Use **this**:\n\n```py", "thon\ndef f(): pass\n", "```\n\n- one\n\n", "- two\n\nDone."
        ),
    )

    await vscode.send_prompt("Write f")

    await vscode.expect_text("Done.")
    assert environment.get_last_request().model == model
    await expect(vscode.transcript.locator("ul")).to_have_count(1)
    await expect(vscode.transcript.locator(".hljs-keyword").first).to_have_text("def")
    await expect(vscode.transcript.get_by_text("secret thoughts")).to_be_hidden()
    await expect(vscode.transcript.locator(".tool.completed")).to_have_count(1)
    await expect(vscode.chat.get_by_role("meter")).to_be_visible()
    await vscode.get_button("Insert code at cursor").click()
    await expect(vscode.editor).to_contain_text("pass")

    await vscode.input.press("ArrowUp")
    await expect(vscode.input).to_have_value("Write f")
    await vscode.input.fill("/abo")
    await vscode.input.press("Tab")
    await vscode.input.press("Enter")
    await vscode.expect_text(GEMINI_VERSION)

    await vscode.editor.click()
    await vscode.page.keyboard.press("Control+Alt+n")
    await vscode.page.locator(".tab.active", has_text="Untitled-1").wait_for()
    await vscode.input.fill("@untit")
    await expect(vscode.chat.get_by_role("option", name="Untitled-1")).to_be_visible()


async def test_queue_stop_and_retry(environment, vscode):
    environment.queue_paused_reply("Half")
    await vscode.send_prompt("First")
    await vscode.expect_text("Half")
    await vscode.send_prompt("Second")
    await expect(vscode.chat.locator(".queued")).to_have_text("Second")

    await vscode.get_button("Stop").click()

    await vscode.expect_text("Stopped.")
    await expect(vscode.input).to_have_value("Second")
    environment.model.enqueue_replies(HttpError(400, "Not this time"))
    await vscode.input.press("Enter")
    await vscode.expect_text("Not this time")
    await vscode.get_button("Retry").dblclick()
    await vscode.expect_text("Scripted reply.")
    await expect(vscode.transcript.locator(".prompt")).to_have_text(["First", "Second", "Second"])


async def test_unsaved_text_selection_problems_and_images_are_attached(environment, vscode):
    write_file(environment.project / "data.json", "")
    await vscode.open_file("data.json")
    await vscode.page.keyboard.type("unsaved")
    await vscode.page.locator(".squiggly-error").first.wait_for()
    for query, label in (("@DATA", "data.json"), ("@prob", "Problems (1)")):
        await vscode.input.fill(query)
        await vscode.chat.get_by_role("option", name=label).click()
    await vscode.input.evaluate("""input => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File(["image"], "shot.png", {type: "image/png"}));
        input.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
    }""")
    await vscode.get_button("Remove shot.png").wait_for()

    await vscode.send_prompt("Look")

    await vscode.expect_text("Scripted reply.")
    sent = str(environment.get_last_request().get_parts())
    assert [
        text for text in ("unsaved", "data.json:1: Error", "aW1hZ2U=") if text not in sent
    ] == []

    await vscode.editor.click()
    await vscode.page.keyboard.press("Control+a")
    for command, text in (("Explain", "data.json#L1-1"), ("Fix This Problem", "Fix this problem")):
        environment.model.enqueue_replies(build_text_reply(f"Answer to {command}"))
        await vscode.run_command(f"Gemini: {command}")
        await vscode.expect_text(f"Answer to {command}")
        assert text in str(environment.get_last_request().body["contents"][-1])


async def test_markdown_is_sanitized_and_styled(environment, vscode):
    write_file(environment.project / "a.py", "one\ntwo\n")
    environment.model.enqueue_replies(build_text_reply(UNSAFE_MARKDOWN))

    await vscode.send_prompt("<i>Go</i>")

    await vscode.expect_text("The end.")
    await vscode.expect_text("<script>")
    await vscode.expect_text("<i>Go</i>")
    await expect(vscode.transcript.locator("script, img, b, .markdown p button")).to_have_count(0)
    links = await vscode.transcript.locator("a").evaluate_all(
        "all => all.map(a => a.getAttribute('href'))"
    )
    assert links == ["https://example.com/pixel.png", "https://example.com", "a.py#L2"]
    await vscode.transcript.get_by_role("link", name="file").click()
    await expect(vscode.page.locator(".statusbar")).to_contain_text("Ln 2")

    environment.model.enqueue_replies(build_text_reply(GITHUB_MARKDOWN))
    await vscode.send_prompt("Report")
    await expect(vscode.transcript.get_by_role("checkbox")).to_have_count(2)
    await expect(vscode.transcript.get_by_role("cell", name="12")).to_have_css(
        "text-align", "right"
    )
    font_sizes = await vscode.transcript.get_by_role("heading").evaluate_all(
        "headings => headings.map(heading => parseFloat(getComputedStyle(heading).fontSize))"
    )
    assert font_sizes[0] > font_sizes[1] > font_sizes[2]


async def test_turn_and_draft_after_a_window_reload_and_after_the_daemon_is_killed(
    environment, vscode
):
    release = environment.queue_paused_reply("Before the reload")
    await vscode.send_prompt("Go")
    await vscode.expect_text("Before the reload")
    await vscode.input.fill("My draft")

    await vscode.reload_window()

    await vscode.get_button("Stop").wait_for()
    release()
    await vscode.expect_text("Before the reload and the rest.")
    await expect(vscode.input).to_have_value("My draft")
    assert len(environment.model.requests) == 1

    environment.queue_paused_reply("Half")
    await vscode.send_prompt("Earlier")
    await vscode.expect_text("Half")
    await vscode.input.fill("My draft")

    await kill_process(environment.get_daemon_status()["pid"])

    await vscode.expect_text("The turn was interrupted")
    await vscode.input.press("Enter")
    await vscode.expect_text("Scripted reply.")
    assert "Earlier" in environment.get_last_request().get_text()
    assert environment.get_last_request().get_text().endswith("My draft")
