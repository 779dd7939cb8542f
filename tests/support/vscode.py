"""Real VS Code (code-server) with the built VSIX, driven in Chromium."""

import asyncio
import atexit
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from playwright.async_api import TimeoutError as PlaywrightTimeoutError
from playwright.async_api import async_playwright, expect

from tests.support.environment import merge_dicts, wait_until, write_file
from tests.support.programs import BROKER, CODE_SERVER, VSIX

SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "workbench.enableExperiments": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    # Chromium renders in software here, so animations are expensive.
    "workbench.reduceMotion": "on",
    "editor.cursorBlinking": "solid",
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "json.schemaDownload.enable": False,
    "terminal.integrated.gpuAcceleration": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "geminiBroker.path": BROKER,
}
_ENV = {
    "EXTENSIONS_GALLERY": "{}",
    "GEMINI_BROKER_AUTO_INSTALL": "0",
    "GEMINI_BROKER_SILENCE_NOTICE_SECONDS": "600",  # A reload can be slow.
    "GEMINI_BROKER_START_TIMEOUT_SECONDS": "120",
    "GEMINI_BROKER_COMMAND_TRACKING_SECONDS": "30",
}
_BROWSER_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_SERVER_COMMAND = [CODE_SERVER / "node", CODE_SERVER.parent / "share/code-server/out/node/entry.js"]
CHAT_FRAME = "iframe.webview.ready[src*='gemini-broker']:visible"
# Sized for a machine with several runnable processes per core.
_ACTION_TIMEOUT_MS = 60_000
_RETRY_TIMEOUT_MS = 10_000
_START_TIMEOUT_MS = 180_000
expect.set_options(timeout=_ACTION_TIMEOUT_MS)


@cache
def install_extension():
    """Installs the VSIX once per process. Returns the extensions directory."""
    directory = tempfile.TemporaryDirectory(prefix="gb-vsix-")
    atexit.register(directory.cleanup)
    root = Path(directory.name)
    command = [*_SERVER_COMMAND, "--user-data-dir", root, "--extensions-dir", root / "extensions"]
    env = {"HOME": str(root), "PATH": os.environ["PATH"], "EXTENSIONS_GALLERY": "{}"}
    subprocess.run(
        [*command, "--install-extension", VSIX], env=env, check=True, capture_output=True
    )
    return root / "extensions"


@asynccontextmanager
async def launch_vscode(environment, *, settings=None, env=None, workspace=None, is_trusted=True):
    data_directory = environment.root / "code"
    settings_json = json.dumps(merge_dicts(SETTINGS, settings or {}))
    for scope in ("User", "Machine"):
        write_file(data_directory / scope / "settings.json", settings_json)
    env = merge_dicts(environment.env, {**_ENV, **(env or {})})
    # VS Code reads PATH from a login shell.
    write_file(environment.home / ".profile", f"PATH={shlex.quote(env['PATH'])}")
    command = [*_SERVER_COMMAND, "--user-data-dir", data_directory]
    command += ["--extensions-dir", install_extension()]
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry"]
    command += ["--disable-update-check", *["--disable-workspace-trust"] * is_trusted]
    log = data_directory / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        url = await wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()), 120)
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=_BROWSER_FLAGS
            )
            context = await browser.new_context(
                viewport={"width": 1280, "height": 800}, reduced_motion="reduce"
            )
            context.set_default_timeout(_ACTION_TIMEOUT_MS)
            context.set_default_navigation_timeout(_START_TIMEOUT_MS)
            page = await context.new_page()
            query = f"workspace={workspace}" if workspace else f"folder={environment.project}"
            await page.goto(f"{url[0]}/?{query}")
            window = VsCodeWindow(page)
            try:
                yield window
            finally:
                if test := os.environ.get("PYTEST_CURRENT_TEST"):
                    await window.save_screenshot(test.split(":")[-1].split()[0])
                await browser.close()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class VsCodeWindow:
    def __init__(self, page):
        self.page = page
        self.chat = page.frame_locator(CHAT_FRAME).frame_locator("iframe#active-frame")
        self.input = self.chat.get_by_label("Message to ")
        self.transcript = self.chat.get_by_role("log")
        self.status_item = page.locator(".statusbar-item[id*='geminiBroker.status']")
        self.editor = page.locator(".editor-instance .view-lines")
        self.diff_editor = page.locator(".multiDiffEditor")

    async def save_screenshot(self, name):
        if output_directory := os.environ.get("SCREENSHOTS"):
            await self.page.screenshot(path=f"{output_directory}/{name}.png")

    async def select_quick_pick(self, prefix, text):
        """Searches Quick Open for `prefix` and `text`, and accepts the first match."""
        await self.status_item.wait_for(timeout=_START_TIMEOUT_MS)
        match = self.page.locator(".quick-input-list .monaco-list-row.focused", has_text=text)
        # A webview that is loading can take the focus, which closes the quick pick.
        async with asyncio.timeout(_START_TIMEOUT_MS / 1000):
            while True:
                await self.page.locator(".part.statusbar").click(position={"x": 400, "y": 10})
                await self.page.keyboard.press("F1")
                with suppress(PlaywrightTimeoutError):
                    await self.page.locator(".quick-input-box input").fill(
                        prefix + text, timeout=_RETRY_TIMEOUT_MS
                    )
                    await match.wait_for(timeout=_RETRY_TIMEOUT_MS)
                    break
        await self.page.keyboard.press("Enter")

    async def run_command(self, name):
        await self.select_quick_pick(">", name)

    async def reload_window(self):
        async with self.page.expect_navigation():
            await self.run_command("Developer: Reload Window")

    async def open_file(self, name):
        await self.select_quick_pick("", name)
        await self.page.locator(".tab.active", has_text=name).wait_for()
        await self.editor.click()

    async def fill_input_box(self, title, text):
        await self.page.locator(".quick-input-title", has_text=title).wait_for()
        await self.page.locator(".quick-input-box input").fill(text)
        await self.page.keyboard.press("Enter")

    async def open_chat(self):
        await self.status_item.click(timeout=_START_TIMEOUT_MS)
        await self.chat.get_by_label("Model").wait_for(timeout=_START_TIMEOUT_MS)

    async def resize_side_bar(self, width):
        box = await self.page.locator(".part.sidebar").bounding_box()
        await self.page.mouse.move(box["x"] + box["width"], 400)
        await self.page.mouse.down()
        await self.page.mouse.move(box["x"] + width, 400)
        await self.page.mouse.up()

    async def send_prompt(self, text):
        await self.input.fill(text)
        await self.input.press("Enter")

    async def expect_text(self, text):
        await expect(self.chat.locator("main")).to_contain_text(text)

    async def approve_request(self, text):
        """Allows the permission request that contains `text`, once."""
        await self.chat.locator(".permission", has_text=text).locator(".primary").click()

    async def expect_notification(self, text):
        await self.page.locator(".notification-toast", has_text=text).wait_for()

    async def answer_dialog(self, text, button_name):
        dialog = self.page.locator(".monaco-dialog-box", has_text=text)
        await dialog.get_by_role("button", name=button_name, exact=True).click()

    def get_button(self, name):
        return self.chat.get_by_role("button", name=name, exact=True)

    def get_session_row(self, text):
        return self.page.get_by_role("treeitem").filter(has_text=text)
