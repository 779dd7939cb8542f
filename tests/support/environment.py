"""An isolated home and project, with the scripted model and the processes that a test starts."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
from pytest_lsp import ClientServerConfig

from acp_clients.demo import scratch
from acp_clients.demo.model import build_chunk, build_text_reply
from tests.support.editor import NOTICE_CAPABILITIES, Editor
from tests.support.programs import BROKER, FAULTY_AGENT, GEMINI, MCP_SERVER, NATIVE_BIN, QWEN


async def wait_until(condition, timeout=30):
    """Polls `condition` for up to `timeout` seconds, and returns its first true value."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def get_resident_megabytes(process):
    return round(process.memory_info().rss / 2**20)


def wait_for_exit(pid):
    return wait_until(lambda: not is_running(pid))


async def kill_process(pid):
    os.kill(pid, signal.SIGKILL)
    await wait_for_exit(pid)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def merge_dicts(base, changes):
    merged = {**base, **changes}
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = merge_dicts(base[key], changes[key])
    return {key: value for key, value in merged.items() if value is not None}


class IsolatedEnvironment:
    def __init__(self, root, model):
        self.root, self.model = Path(root).resolve(), model
        self.project, self.env = scratch.create_environment(self.root, model.url)
        self.home = Path(self.env["HOME"])
        self.gemini_home = self.home / ".gemini"
        self.data_directory = self.home / ".local" / "share" / "gemini-broker"
        self.config_file = self.home / ".config" / "gemini-broker" / "config.toml"
        self.bin = self.root / "bin"
        self.bin.mkdir()
        self.use_gemini(GEMINI)
        self.env["PATH"] = f"{self.bin}{os.pathsep}{self.env['PATH']}"
        self.env["npm_config_offline"] = "true"  # Without Gemini, the broker would install it.
        self.editors = []
        self._bare_editors = []
        self._resume_events = []

    def use_gemini(self, script):
        (self.bin / "gemini").unlink(missing_ok=True)
        (self.bin / "gemini").symlink_to(script)

    def use_native(self, *names):
        for name in names:
            self.install_program(name, f'exec {NATIVE_BIN / name} "$@"')

    def use_qwen(self, model_url):
        """Installs Qwen Code as `qwen`, configured for the OpenAI-compatible `model_url`."""
        self.install_program("qwen", f'exec node {QWEN} "$@"')
        settings = {
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "security": {"auth": {"selectedType": "openai"}},
        }
        write_file(self.home / ".qwen" / "settings.json", json.dumps(settings))
        self.env |= {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": model_url, "OPENAI_MODEL": "fake"}

    def use_faulty_agent(self):
        self.install_program("gemini", f'exec {sys.executable} -S {FAULTY_AGENT} "$@"')

    def install_program(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        write_file(self.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def set_gemini_settings(self, **changes):
        file = self.gemini_home / "settings.json"
        file.write_text(json.dumps(merge_dicts(json.loads(file.read_text()), changes)))

    def install_extension(self, name, files):
        """Installs a Gemini extension that has `files`, a mapping of relative paths to contents."""
        source = self.root / f"extension-{name}"
        manifest = json.dumps({"name": name, "version": "1"})
        for path, content in {"gemini-extension.json": manifest, **files}.items():
            write_file(source / path, content)
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "1"}
        result = self.run("gemini", "extensions", "install", source, "--consent", env=env)
        assert result.returncode == 0, result.stderr

    def remove_trust_rules(self):
        (self.gemini_home / "trustedFolders.json").unlink()

    def make_directory(self, name):
        (self.project / name).mkdir()
        return self.project / name

    def describe_mcp_server(self, *args):
        return {
            "name": "probe",
            "command": sys.executable,
            "args": [str(MCP_SERVER), *args],
            "env": [],
        }

    def queue_paused_reply(self, first_text, last_text=" and the rest.", *, final_chunks=None):
        """Queues a reply that pauses after `first_text`. Returns a function that resumes it."""
        resume_event = threading.Event()
        self._resume_events.append(resume_event)

        def generate_reply():
            if first_text:
                yield build_chunk({"text": first_text})
            resume_event.wait()
            yield from final_chunks or build_text_reply(last_text)

        self.model.enqueue_replies(generate_reply())
        return resume_event.set

    async def start_editor(
        self,
        *args,
        env=None,
        cwd=None,
        capabilities=NOTICE_CAPABILITIES,
        command=(BROKER,),
        initialize=True,
        **options,
    ):
        config = ClientServerConfig(
            server_command=[*command, "--acp", *args],
            client_factory=lambda: Editor(cwd or self.project, **options),
            server_env=merge_dicts(self.env, env or {}),
        )
        editor = await config.start()
        self.editors.append(editor)
        if command[0].endswith("/gemini"):
            self._bare_editors.append(editor)
        if initialize:
            initialize_params = {
                "protocolVersion": 1,
                "clientCapabilities": capabilities,
                "clientInfo": {"name": "test-editor", "version": "1"},
            }
            editor.initialize_response = await editor.request("initialize", initialize_params)
        return editor

    async def start_session(self, *args, **kwargs):
        return await (await self.start_editor(*args, **kwargs)).new_session()

    async def start_bare_editor(self, *args, env=None, **kwargs):
        """Starts Gemini without the broker, to confirm that an upstream bug still exists."""
        env = {"GEMINI_CLI_NO_RELAUNCH": "1", **(env or {})}
        kwargs = {"capabilities": {}, **kwargs}
        return await self.start_editor(
            *args, command=[str(self.bin / "gemini")], env=env, checks_schema=False, **kwargs
        )

    async def start_bare_session(self, *args, **kwargs):
        return await (await self.start_bare_editor(*args, **kwargs)).new_session()

    def run(self, *command, env=None, cwd=None, stdin=""):
        return subprocess.run(
            command,
            env=merge_dicts(self.env, env or {}),
            cwd=cwd or self.project,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=150,
            check=False,
        )

    def run_cli(self, *args, **kwargs):
        return self.run(BROKER, *args, **kwargs)

    def run_cli_json(self, *args, **kwargs):
        result = self.run_cli(*args, "--json", **kwargs)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def run_terminal_turn(self, prompt, *args):
        """Runs one turn of `gemini -p` without the broker. Returns the session's id."""
        result = self.run(
            "gemini", "-p", prompt, "-o", "json", *args, env={"GEMINI_CLI_NO_RELAUNCH": "1"}
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout[result.stdout.index("{") :])["session_id"]

    async def wait_for_file(self, name):
        await wait_until((self.project / name).exists)
        return self.project / name

    def get_daemon_status(self):
        return self.run_cli_json("daemon", "status")

    def list_sockets(self):
        return list(self.root.glob("run/*/*.sock"))

    def find_chat_files(self, session_id):
        return list(self.gemini_home.glob(f"tmp/*/chats/*-{session_id[:8]}.jsonl"))

    def find_files_containing(self, text):
        """Tolerates a file that is deleted during the search, and fails on any other error."""
        result = self.run("grep", "-rlF", text, self.root, env={"LC_ALL": "C"})
        errors = [line for line in result.stderr.splitlines() if "No such file" not in line]
        assert not errors, errors
        return result.stdout.splitlines()

    def get_sidecar_path(self, session_id):
        return self.gemini_home / "tmp" / "project" / session_id / "runtime.json"

    def read_logs(self):
        return "".join(path.read_text() for path in self.data_directory.glob("logs/*"))

    def get_last_request(self):
        return self.model.requests[-1]

    def list_processes(self):
        """Returns the processes whose `HOME` is `self.home`, which this test has started."""
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    processes.append(process)
        return processes

    async def close(self):
        for resume_event in self._resume_events:
            resume_event.set()
        for editor in self._bare_editors:
            with suppress(ProcessLookupError):
                os.killpg(editor.process.pid, signal.SIGKILL)
        try:
            async with asyncio.timeout(40):
                await asyncio.gather(*(editor.quit() for editor in self.editors))
                self.run_cli("daemon", "stop")
                await wait_until(lambda: not self.list_processes(), timeout=10)
        finally:
            for process in self.list_processes():
                print("leaked process:", process.cmdline())
                process.kill()
        assert "Traceback" not in self.read_logs(), self.read_logs()
        brokered_editors = [editor for editor in self.editors if editor not in self._bare_editors]
        protocol_errors = [*editor.protocol_errors for editor in brokered_editors]
        assert not protocol_errors, protocol_errors[:5]
