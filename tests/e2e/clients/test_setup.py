"""The path of Gemini CLI in the settings that `setup` prints."""

import json
import shutil

from tests.support.environment import write_file
from tests.support.programs import BROKER, UNSUPPORTED_GEMINI


def read_zed_command(environment):
    [server] = json.loads(environment.run_cli("setup", "zed").stdout)["agent_servers"].values()
    return [server["command"], *server["args"]]


async def test_printed_settings_work_without_the_shell_path(environment):
    (environment.bin / "node").symlink_to(shutil.which("node"))
    program, _, *flags = command = read_zed_command(environment)
    assert command == [BROKER, "--acp", f"--gemini={environment.bin}/gemini"]
    assert f'"--acp" "{flags[0]}")' in environment.run_cli("setup", "emacs").stdout

    session = await environment.start_session(*flags, command=[program], env={"PATH": "/missing"})
    await session.prompt("Hi")

    assert session.get_agent_text() == "Scripted reply."


async def test_a_configured_or_incompatible_gemini_is_not_printed(environment):
    write_file(environment.config_file, 'gemini = "/configured"')
    assert read_zed_command(environment) == [BROKER, "--acp"]

    environment.config_file.unlink()
    environment.use_gemini(UNSUPPORTED_GEMINI)
    assert read_zed_command(environment) == [BROKER, "--acp"]
