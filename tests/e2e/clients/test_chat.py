"""End-to-end tests of `chat` in tmux."""

import base64
import re

import pytest

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.support.editor import never_respond
from tests.support.environment import wait_until, write_file
from tests.support.programs import BROKER

pytestmark = pytest.mark.native
IDLE_TOOLBAR = "Ctrl-D exits"


async def start_chat(terminal, *args, command_prefix=(), **kwargs):
    terminal.start(*command_prefix, BROKER, "chat", *args, **kwargs)
    await terminal.wait_for_text(IDLE_TOOLBAR)


def wait_for_idle_screen(terminal, text):
    return wait_until(
        lambda: text in (screen := terminal.capture_screen()) and IDLE_TOOLBAR in screen and screen
    )


async def test_turn_renders_markdown_and_colored_diff(environment, terminal):
    file = write_file(environment.project / "a.txt", "old\n")
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="new\n")
    )
    release = environment.queue_paused_reply(
        "It is **done**:\n\n- one\n", "- two\n\n```py\nx = <b>1\n```"
    )
    await start_chat(terminal)

    terminal.send_keys("-l", "First line")
    terminal.send_keys("C-j")
    await terminal.submit_line("second line")
    await terminal.wait_for_text("[1] Allow  ")
    # Finished text and the prompt are drawn by different threads.
    await terminal.wait_for_text("+new")
    assert "\x1b[32m+new" in terminal.capture_screen("-e")
    terminal.send_keys("1", "Enter")
    await terminal.wait_for_text("• one")
    release()

    screen = await wait_for_idle_screen(terminal, "x = <b>1")
    assert [
        screen.count(text) for text in ("It is done:", "• one", "x = <b>1", "✓ Edit a.txt")
    ] == [1] * 4
    assert file.read_text() == "new\n"
    assert "First line\nsecond line" in environment.get_last_request().get_text()
    terminal.send_keys("C-d")
    await terminal.wait_for_text("exited 0")


async def test_completion_choices_history_and_cancel(environment, terminal):
    await start_chat(terminal)
    terminal.send_keys("-l", "/mode au")
    await terminal.wait_for_text("/mode autoEdit")
    terminal.send_keys("Tab", "Enter")
    await terminal.wait_for_text("· autoEdit")
    await terminal.submit_line("/model nope")
    await terminal.wait_for_text("Unknown model")

    environment.queue_paused_reply("Half")
    await terminal.submit_line("Go on")
    await terminal.wait_for_text("Half")
    terminal.send_keys("C-c")
    await terminal.wait_for_text("The turn was cancelled.")

    terminal.send_keys("Up")
    await terminal.wait_for_text("> Go on", count=2)
    terminal.send_keys("Enter")
    await terminal.wait_for_text("Scripted reply.")


async def test_resume_joins_running_editor_turn(environment, terminal):
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = never_respond
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    turn = session.prompt("From the editor")
    await session.wait_for_permission_request()

    terminal.start(BROKER, "chat", "--resume", session.id[:8])
    await terminal.wait_for_text("] Reject")
    await terminal.submit_line("n")
    await turn
    await terminal.wait_for_text("Scripted reply.")
    await terminal.submit_line("From the terminal")

    assert "Joined test-editor" in terminal.capture_screen()
    assert "> From the editor" in terminal.capture_screen()
    assert not (environment.project / "ran").exists()
    await session.editor.wait_for(
        lambda: session.get_texts("user_message_chunk") == ["From the terminal"]
    )


async def test_escape_sequences_are_stripped_in_narrow_colorless_terminal(environment, terminal):
    environment.model.enqueue_replies(
        build_tool_reply("run_shell_command", command="printf '\\033]2;hacked\\007'\x1b[31m"),
        build_text_reply(
            "A \x1b]2;hac",
            "ked\x07\x1b[",
            "31m &#27;[32m `code` " + "".join(f"word{n} " for n in range(20)) + "END",
        ),
    )
    terminal.start("env", "NO_COLOR=1", BROKER, "chat", "Go", columns=30)
    await terminal.wait_for_text("Reject")
    await terminal.submit_line("n")

    await wait_for_idle_screen(terminal, "END")

    assert terminal.capture_screen().count("word") == 20
    assert not re.search(r"\x1b\[(\d+;)*[349][0-8][;m]", terminal.capture_screen("-e"))
    assert "hacked" not in terminal.run_tmux("display", "-p", "#{pane_title}")


async def test_attachments_queue_and_session_commands(environment, terminal):
    write_file(environment.project / "notes.txt", "File content")
    await start_chat(terminal)
    terminal.send_keys("BTab")
    await terminal.wait_for_text("· autoEdit")
    await terminal.submit_line("/nope")
    await terminal.wait_for_text("Unknown command /nope")
    await terminal.submit_line("!echo shell-$((1+1)); exit 3")
    await terminal.wait_for_text("Exit code: 3")
    environment.queue_paused_reply("Half")
    terminal.send_keys("-l", "Read @no")
    await terminal.wait_for_text("notes.txt")
    terminal.send_keys("Tab", "Space")
    terminal.run_tmux("set-buffer", "pasted\n" * 9)
    terminal.run_tmux("paste-buffer", "-p", "-t", "test")
    await terminal.wait_for_text("[Paste 1: 9 lines]")
    terminal.send_keys("Enter")
    await terminal.wait_for_text("Half")
    [request] = environment.model.requests
    assert all(text in request.get_text() for text in ("File content", "shell-2", "pasted\n" * 9))

    await terminal.submit_line("Second")
    await terminal.wait_for_text("Queued: Second")
    terminal.send_keys("Escape")
    await wait_for_idle_screen(terminal, "> Second")
    terminal.send_keys("Enter")
    await wait_for_idle_screen(terminal, "Scripted reply.")

    for line, expected in [
        ("/rename Original", "Renamed to"),
        ("/fork", "Switched to"),
        ("/resume", "Select one"),
        ("/resume 1", "Scripted reply."),
        ("/quit", "exited 0"),
    ]:
        count = terminal.capture_screen().count(expected)
        await terminal.submit_line(line)
        await terminal.wait_for_text(expected, count + 1)


async def test_image_bell_and_clipboard(environment, terminal):
    image = write_file(environment.project / "my image.png", b"\x89PNG\r\n\x1a\nimage")
    reply = "Copy **this**: é"
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="new"), build_text_reply(reply)
    )
    await start_chat(terminal)
    terminal.run_tmux("set", "-s", "set-clipboard", "on")

    def has_bell():
        return terminal.run_tmux("display", "-p", "-t", "test", "#{window_bell_flag}") == "1\n"

    assert not has_bell()
    await terminal.submit_line(r"Describe @my\ image.png briefly")
    await terminal.wait_for_text("[1] Allow  ")
    await wait_until(has_bell)
    parts = environment.get_last_request().get_parts("user")
    assert [part["inlineData"] for part in parts if "inlineData" in part] == [
        {"mimeType": "image/png", "data": base64.b64encode(image.read_bytes()).decode()}
    ]
    terminal.send_keys("1", "Enter")
    await wait_for_idle_screen(terminal, "Copy this")

    await terminal.submit_line("/copy")

    assert await wait_until(lambda: terminal.run_tmux("show-buffer")) == reply


async def test_question_steering_and_rejection_reason_reach_the_model(environment, terminal):
    options = [{"label": name, "description": "A database"} for name in ("SQLite", "Postgres")]
    question = {"header": "Store", "question": "Which?", "type": "choice", "options": options}
    environment.model.enqueue_replies(build_tool_reply("ask_user", questions=[question]))
    release = environment.queue_paused_reply(
        "Half", final_chunks=build_tool_reply("run_shell_command", command="touch ran")
    )
    terminal.start(BROKER, "chat", "Go")
    await terminal.wait_for_text("[2] Postgres")
    terminal.send_keys("2", "Enter")
    await terminal.wait_for_text("Half")
    assert "Postgres" in str(environment.get_last_request().get_parts()[-1])

    await terminal.submit_line("/steer Add an index")
    await terminal.wait_for_text("> Add an index")
    release()
    await terminal.wait_for_text("] Reject")
    await terminal.submit_line("Use make")
    await wait_for_idle_screen(terminal, "Scripted reply.")

    parts = str(environment.get_last_request().get_parts())
    assert ("Add an index" in parts, "Use make" in parts) == (True, True)
    assert not (environment.project / "ran").exists()


async def test_changed_files_diff_and_rewind_picker(environment, terminal):
    file = write_file(environment.project / "a.txt", "old\n")
    await start_chat(terminal, "--mode", "autoEdit")
    for prompt, content in [("First", "one\n"), ("Second", "two\nthree\n")]:
        environment.model.enqueue_replies(
            build_tool_reply("write_file", file_path="a.txt", content=content)
        )
        await terminal.submit_line(prompt)
        await wait_for_idle_screen(terminal, f"(1): a.txt +{content.count('\n')} -1")
    await terminal.submit_line("/diff")
    await wait_for_idle_screen(terminal, "+++ b/a.txt")

    await terminal.submit_line("/rewind")
    await terminal.wait_for_text("[2] First")
    terminal.send_keys("1", "Enter")
    await terminal.wait_for_text("Rewind only the conversation")
    assert file.read_text() == "two\nthree\n"
    terminal.send_keys("1", "Enter")

    screen = await wait_for_idle_screen(terminal, "Removed 1 turn")
    assert "```" not in screen
    assert file.read_text() == "one\n"
