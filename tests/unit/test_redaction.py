import random
import subprocess
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_server.redaction import REDACTED, OutputRedactor, Redactor, StreamRedactor
from tests.support.programs import ROOT

# Secrets are concatenated at run time, so that this file contains none.
ENV = {
    "GEMINI_API_KEY": "gemini" + "-credential",
    "DEPLOY_TOKEN": "q8Zr" * 4,
    "LONGER_TOKEN": "q8Zr" * 4 + " +/=" * 2,
    "MY_SECRET": "my own long" + " pass phrase",
    "DATABASE_URL": "postgres://app:" + "7hG2" * 4 + "@db/app",
    "POSTGRES_PASSWORD": "postgres",
    "GOOGLE_API_KEY": "test",
    "GOOGLE_APPLICATION_CREDENTIALS": "/etc/gcloud/account1.json",
    "CACHE_KEY": "linux-python-3.15",
    "MAX_TOKEN": "1000000",
    "TOKENIZERS_PARALLELISM": "false",
}
TOKENS = [
    "AIza" + "k3" * 18,
    "ya29." + "t0" * 15,
    "AQ." + "Ab8" * 17,
    "1//0" + "gX" * 30,
    "GOCSPX-" + "a1" * 14,
    "sk-proj-" + "a-1" * 50,
    "sk-ant-api03-" + "b_2" * 31,
    "ghp_" + "Z9" * 18,
    "github_pat_" + "A_1" * 28,
    "npm_" + "c4" * 18,
    "xoxb-" + "1" * 12 + "-" + "d5" * 15,
]
CREDENTIALS = [
    *(ENV[name] for name in ("GEMINI_API_KEY", "DEPLOY_TOKEN", "LONGER_TOKEN", "MY_SECRET")),
    "7hG2" * 4,
]
ORDINARY_TEXT = [
    "task-1234-add-retry-logic-to-the-upload-client",
    "sk-learn-is-a-library-for-machine-learning-in-python-3",
    "api_key=settings.s3_api_key",
    "max_token=1000000",
    "image: postgres:17",
    "postgres://postgres:postgres@localhost/test",
    'password = "hunter22"',
    "Authorization: Bearer YOUR_TOKEN_123",
    "/etc/gcloud/account1.json linux-python-3.15 false",
    "x" + TOKENS[0],
]
LOG_SECRETS = [
    *TOKENS[:2],
    "Bearer abc123def456",
    'password = "hunter22"',
    '{"apiKey": "abc123xyz"}',
    "API_TOKEN=abc123xyz",
    "https://host/path?key=abc123xyz",
    ENV["MY_SECRET"],
]
LOG_CODE = [
    "sorted(x, key=len)",
    "token = next(tokens)",
    "token=sha256(x)",
    "Bearer authentication",
]


def redact_in_chunks(redactor, text, get_chunk_size):
    stream, parts, start = StreamRedactor(redactor), [], 0
    while start < len(text):
        end = start + get_chunk_size()
        parts.append(stream.redact_chunk(text[start:end]))
        start = end
    return "".join(parts) + stream.flush()


def list_repository_files():
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    return [path for name in listing.split("\0") if (path := ROOT / name).is_file()]


def list_standard_library_files():
    root = Path(sysconfig.get_path("stdlib"))
    return [path for path in root.rglob("*.py") if "site-packages" not in path.parts]


@pytest.mark.parametrize("text", LOG_SECRETS + LOG_CODE)
def test_log_redaction_removes_suspected_secrets_and_keeps_code(text):
    assert (Redactor(ENV).redact_text(text) != text) == (text in LOG_SECRETS)


@pytest.mark.parametrize("secret", TOKENS + CREDENTIALS)
@pytest.mark.parametrize("template", ["{}", "key={};", '"a\\n{}"', "key%3D{}&a", "語{}語"])
def test_output_redaction_removes_tokens_and_credentials(secret, template):
    redactor = OutputRedactor(ENV)
    assert redactor.redact_text(template.format(secret)) == template.format(REDACTED)
    assert redactor.has_redacted


@pytest.mark.parametrize("text", ORDINARY_TEXT)
def test_output_redaction_keeps_ordinary_text(text):
    redactor = OutputRedactor(ENV)
    assert (redactor.redact_text(text), redactor.has_redacted) == (text, False)


@pytest.mark.parametrize("list_files", [list_repository_files, list_standard_library_files])
def test_codebase_passes_through_unchanged(list_files):
    redactor, generator, paths = OutputRedactor(ENV), random.Random(0), list_files()
    assert len(paths) > 200
    for path in paths:
        text = path.read_text("utf-8", errors="replace")
        assert redactor.redact_text(text) == text, path
        assert redact_in_chunks(redactor, text, lambda: generator.randint(1, 2000)) == text, path
    assert not redactor.has_redacted


@given(
    st.lists(
        st.sampled_from([*TOKENS, *CREDENTIALS, *ORDINARY_TEXT])
        | st.sampled_from([" ", "\n", "\\n", "%3D", "-", "語", "a" * 200, "q8Zr", "my own"]),
        max_size=8,
    ),
    st.integers(1, 200),
    st.randoms(use_true_random=True),
)
def test_stream_is_redacted_like_complete_text(fragments, max_chunk_size, generator):
    text, streamed, complete = "".join(fragments), OutputRedactor(ENV), OutputRedactor(ENV)
    output = redact_in_chunks(streamed, text, lambda: generator.randint(1, max_chunk_size))
    assert output == complete.redact_text(text)
    assert streamed.has_redacted == complete.has_redacted


def test_stream_buffers_only_a_bounded_suffix():
    stream = StreamRedactor(OutputRedactor(ENV))
    assert stream.redact_chunk("It is fi") == "It is "
    assert len(stream.redact_chunk("x" * 10_000)) > 9_800


def test_arguments_are_redacted_by_key_name():
    redactor, password = OutputRedactor({}), "9fK1" * 4
    ordinary = {"key": "Enter", "max_token": "100", "pageToken": "2", "args": ["-v"], "token": 3}
    secrets = {
        "apiKey": "short",
        "db": {"password": password},
        "headers": {"X-API-Key": "a", "Accept": "*/*"},
        "env": [{"name": "NPM_TOKEN", "value": "b"}, {"name": "CI", "value": "1"}],
        "command": f"curl {TOKENS[0]}",
    }
    assert (redactor.redact_arguments(ordinary), redactor.has_redacted) == (ordinary, False)
    assert redactor.redact_arguments(secrets) == {
        "apiKey": REDACTED,
        "db": {"password": REDACTED},
        "headers": {"X-API-Key": REDACTED, "Accept": "*/*"},
        "env": [{"name": "NPM_TOKEN", "value": REDACTED}, {"name": "CI", "value": "1"}],
        "command": f"curl {REDACTED}",
    }
    assert redactor.redact_text(f"short {password}") == f"short {REDACTED}"
