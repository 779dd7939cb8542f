"""A real terminal for keyboard input: a shell in the test environment's own tmux server."""

import shlex

from tests.support.environment import wait_until


class Terminal:
    def __init__(self, environment):
        self._environment = environment
        environment.use_native("tmux")
        environment.env |= {"TMUX_TMPDIR": environment.env["XDG_RUNTIME_DIR"], "LANG": "C.UTF-8"}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.run_tmux("kill-server")

    def run_tmux(self, *args):
        return self._environment.run("tmux", "-f", "/dev/null", *args).stdout

    def start(self, *command, columns=100):
        """Returns the pid of the pane's shell."""
        script = f"{shlex.join(map(str, command))}; echo exited $?; read line"
        self.run_tmux("set", "-s", "exit-empty", "off")  # An exiting server rejects new sessions.
        self.run_tmux("kill-session", "-t", "test")
        size = ("-x", str(columns), "-y", "50")
        return int(
            self.run_tmux(
                "new-session", "-dP", "-F#{pane_pid}", "-stest", *size, "sh", "-c", script
            )
        )

    def capture_screen(self, *flags):
        return self.run_tmux("capture-pane", "-p", "-t", "test", "-S", "-200", *flags)

    def wait_for_text(self, text, count=1):
        return wait_until(lambda: self.capture_screen().count(text) >= count, timeout=60)

    def send_keys(self, *keys):
        self.run_tmux("send-keys", "-t", "test", *keys)

    async def submit_line(self, text):
        previous_count = self.capture_screen().count(text)
        self.send_keys("-l", text)
        await self.wait_for_text(text, previous_count + 1)
        self.send_keys("Enter")
