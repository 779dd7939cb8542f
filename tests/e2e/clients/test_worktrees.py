"""`--worktree` and the `worktree` commands."""

import json

from acp_clients.demo.model import build_tool_reply
from tests.support.environment import write_file


def commit_project(environment):
    script = "git init && git add . && git -c user.name=a -c user.email=a@b commit -m first"
    assert environment.run("sh", "-c", script).returncode == 0


async def test_worktree_lifecycle(environment):
    file = write_file(environment.project / "a.txt", "1\n2\n3\n4\n")
    write_file(environment.project / ".gitignore", ".env\n")
    write_file(environment.project / ".env", "A=1\n")
    commit_project(environment)
    command = "sed -i s/1/one/ a.txt; cp .env new.txt"
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command=command))
    result = environment.run_cli("exec", "Go", "--worktree", "--auto", "high", "-o", "json")
    session_id = json.loads(result.stdout)["sessionId"]

    def run_worktree(action):
        return environment.run_cli("worktree", action, session_id[:6])

    [entry] = environment.run_cli_json("worktree", "list")
    assert (entry["sessionId"], entry["changedFiles"]) == (session_id, ["a.txt", "new.txt"])
    assert environment.run_cli_json("sessions", "list", "-C", ".")[0]["sessionId"] == session_id
    assert environment.run("git", "status", "--short").stdout == ""
    assert "+one" in run_worktree("diff").stdout
    assert "unapplied" in run_worktree("remove").stderr

    file.write_text("uno\n2\n3\n4\n")
    assert "conflict: a.txt" in run_worktree("apply").stderr
    assert not (environment.project / "new.txt").exists()

    file.write_text("1\n2\n3\nfour\n")
    assert run_worktree("apply").stdout == "a.txt\nnew.txt\n"
    assert file.read_text() == "one\n2\n3\nfour\n"
    assert environment.run("git", "status", "--short").stdout == " M a.txt\n?? new.txt\n"
    assert run_worktree("apply").stdout == "There is nothing to apply.\n"
    assert run_worktree("remove").returncode == 0
    assert environment.run("git", "branch", "--list", "gemini/*").stdout == ""


async def test_worktree_of_a_subdirectory_does_not_overwrite_an_ignored_file(environment):
    directory = write_file(environment.project / "app/a.txt", "Committed text").parent
    commit_project(environment)
    write_file(directory / ".gitignore", "local.txt\n")
    local_file = write_file(directory / "local.txt", "mine")
    assert environment.run_cli("exec", "Go", "--worktree", "-m", "nope").returncode == 2
    environment.model.enqueue_replies(
        build_tool_reply("read_file", file_path="a.txt"),
        build_tool_reply("write_file", file_path="local.txt", content="theirs"),
    )

    environment.run_cli("exec", "Go", "--worktree", "--auto", "medium", "--ephemeral", "-C", "app")

    assert "Committed text" in str(environment.get_last_request().get_parts())
    [entry] = environment.run_cli_json("worktree", "list")
    result = environment.run_cli("worktree", "apply", entry["name"])
    assert ("conflict: app/local.txt" in result.stderr, local_file.read_text()) == (True, "mine")
    assert environment.run_cli("worktree", "remove", entry["name"]).returncode == 1
    assert environment.run_cli("worktree", "remove", "--force", entry["name"]).returncode == 0
