import pytest

from acp_server import settings
from tests.support.editor import expect_error
from tests.support.environment import write_file


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "gemini-broker" / "config.toml"


def test_precedence_is_flags_then_variables_then_file(config):
    write_file(config, 'gemini = "file"\ntrace = true\nmax_idle_children = 1\nextra_models = ["a"]')
    env = {
        "GEMINI_BROKER_GEMINI": "env",
        "GEMINI_BROKER_MAX_IDLE_CHILDREN": "2",
        "GEMINI_BROKER_EXTRA_MODELS": "b, c",
    }
    loaded, remaining_args = settings.load(env, ["-m", "x", "--gemini", "flag", "--yolo"])
    assert (loaded.gemini, loaded.max_idle_children, loaded.trace, loaded.extra_models) == (
        "flag",
        2,
        True,
        ("b", "c"),
    )
    assert remaining_args == ["-m", "x", "--yolo"]


def test_file_with_bom_and_crlf_is_accepted(config):
    write_file(config, b"\xef\xbb\xbf# mine\r\ntrace = true\r\n\r\nchild_idle_seconds = 5")
    assert settings.load({})[0] == settings.Settings(trace=True, child_idle_seconds=5.0)


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        ("tracee = true", "Unknown setting 'tracee'"),
        ('trace = "yes"', "trace in .* must be true or false"),
        ("max_idle_children = -1", "0 or more"),
        ("child_idle_seconds = nan", "above 0"),
        ("trace = ", "line 1|end of document"),
        ("trace = true".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_is_rejected_with_cause(config, content, pattern):
    write_file(config, content)
    with pytest.raises(settings.SettingsError, match=pattern):
        settings.load({})


async def test_invalid_setting_is_reported_to_editor_and_doctor(environment):
    write_file(environment.config_file, "colour = 1")
    assert "'colour'" in (await expect_error(environment.start_editor())).message
    result = environment.run_cli("doctor")
    assert (result.returncode, "'colour'" in result.stdout) == (1, True)
