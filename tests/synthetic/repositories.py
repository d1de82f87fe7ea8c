"""Small git repositories with one quiet fix among ordinary commits."""

import os
import subprocess

PARSER = "int parse(char *out, const char *in, size_t len)\n{\n%s\tmemcpy(out, in, len);\n\treturn 0;\n}\n"
CHECK = "\tif (len > MAX_NAME_LEN)\n\t\treturn -EINVAL;\n"
FIX = "parser: check the length before copying\n\nA crafted name could write past the end of the buffer."
_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
for _role in ("AUTHOR", "COMMITTER"):
    _ENVIRONMENT |= {f"GIT_{_role}_NAME": "Example", f"GIT_{_role}_EMAIL": "user@example.invalid"}
    _ENVIRONMENT[f"GIT_{_role}_DATE"] = "2026-01-05T10:00:00Z"


def git(folder, *arguments, **options):
    command = ["git", "-C", folder, *arguments]
    return subprocess.run(command, env=_ENVIRONMENT, check=True, capture_output=True, **options).stdout


def commit(folder, message, files):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD").decode().strip()


def project(folder):
    """Four commits, the first tagged v1. Returns the id of the third, which is the fix."""
    folder.mkdir()
    git(folder, "init", "--initial-branch", "main")
    commit(folder, "Add a parser for names", {"parser.c": PARSER % "", "show.py": "def show(name):\n    print(name)\n"})
    git(folder, "tag", "v1")
    commit(
        folder, "Add an option to choose the colour", {"show.py": "def show(name, colour):\n    print(colour, name)\n"}
    )
    fix = commit(folder, FIX, {"parser.c": PARSER % CHECK})
    commit(folder, "Describe the options", {"README.md": "Choose a colour with --colour.\n"})
    return fix
