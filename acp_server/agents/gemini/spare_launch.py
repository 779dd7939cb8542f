"""What a spare Gemini process must have in common with the launch that it is assigned later.

That is whatever the system's libraries, Node.js and Gemini's modules read before Gemini's `main`.
For the modules, bridge/spare.mjs verifies it in every process.
"""

import os
import re
import sys
from collections.abc import Mapping

_STARTUP_PREFIXES = tuple(
    """LD_ DYLD_ GLIBC_ MALLOC_ Malloc LC_ NODE_ UV_ ICU_ OPENSSL_ SSL_ SIMDJSON_ SIMDUTF_ GRPC_
    DEBUG_ DOCKER_SOCKET""".split()  # noqa: SIM905
)
_STARTUP_VARIABLES = frozenset(
    """HOME TMPDIR TMP TEMP TZ TZDIR LANG LANGUAGE LOCALDOMAIN RES_OPTIONS HOSTALIASES
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
    GEMINI_CLI_HOME GEMINI_CLI_NO_RELAUNCH GEMINI_DEBUG_LOG_FILE GOOGLE_SDK_NODE_LOGGING DEBUG DEV
    FORCE_COLOR NO_COLOR OSTYPE WINDIR
    WAYLAND_DISPLAY XDG_SESSION_TYPE CI CI_NAME APPVEYOR BUILDKITE CIRCLECI DRONE GITEA_ACTIONS
    GITHUB_ACTIONS GITLAB_CI TEAMCITY_VERSION TF_BUILD TRAVIS""".split()  # noqa: SIM905
)
# Each names a file that is read at the start.
_FILE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "OPENSSL_CONF", "SSL_CERT_FILE")
# Each holds paths, which would be resolved against the spare's directory if they were relative.
_PATH_VARIABLE = re.compile(
    r"HOME|TMPDIR|TZDIR|GEMINI_(CLI_HOME|DEBUG_LOG_FILE)|(DY)?LD_.*(PATH|PRELOAD|LIBRARIES)"
    r"|NODE_(COMPILE_CACHE|EXTRA_CA_CERTS|ICU_DATA|PATH|REDIRECT_WARNINGS|V8_COVERAGE)"
    r"|OPENSSL_(CONF.*|MODULES)|SSL_CERT_.*|ICU_.*"
)
# Any other flag may load code or files, whose inputs are unknown.
_INERT_NODE_FLAG = re.compile(r"--(no-[\w-]+|use-[\w-]+|max[\w-]+=\d+|dns-result-order=\w+)")


def select_startup_variables(env: Mapping[str, str]) -> dict[str, str] | None:
    """Returns the spare's environment, or None if only a new process can behave as `env` asks."""
    selected = {
        name: value
        for name, value in env.items()
        if name in _STARTUP_VARIABLES or name.startswith(_STARTUP_PREFIXES)
    }
    paths = [
        *value.split(os.pathsep)
        for name, value in selected.items()
        if value and _PATH_VARIABLE.fullmatch(name)
    ]
    is_supported = (
        sys.platform != "win32"  # Node.js has no `process.execve` there.
        and all(map(os.path.isabs, paths))
        and all(map(_INERT_NODE_FLAG.fullmatch, env.get("NODE_OPTIONS", "").split()))
    )
    return selected if is_supported else None


def list_startup_files(env: Mapping[str, str]) -> list[str]:
    return [env[name] for name in _FILE_VARIABLES if name in env]
