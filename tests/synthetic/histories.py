"""Repositories with chosen dates, authors, branches and tags, written by one `git fast-import`."""

from tests.synthetic.repositories import git

HOUR, DAY = 3600, 86_400
_START = 19_000 * DAY


class Builder:
    def __init__(self):
        self._parts, self._count = [], 0

    def add(self, time, message, files, author="Example", committer=None, delay=0, branch="main", parents=()):
        """Returns the commit's mark. Without `parents`, it follows the branch's last commit."""
        self._count += 1
        self._parts += [
            f"commit refs/heads/{branch}\nmark :{self._count}",
            f"author {author} <user@example.invalid> {_START + time - delay} +0000",
            f"committer {committer or author} <user@example.invalid> {_START + time} +0000",
            _data(message),
            *(f"{'merge' if at else 'from'} :{parent}" for at, parent in enumerate(parents)),
            *(f'M 100644 inline "{name}"\n{_data(content)}' for name, content in files.items()),
        ]
        return self._count

    def tag(self, name, mark, annotated=False):
        note = f"tag {name}\nfrom :{mark}\ntagger Example <user@example.invalid> {2 * _START} +0000\n{_data(name)}"
        self._parts.append(note if annotated else f"reset refs/tags/{name}\nfrom :{mark}\n")

    def write(self, folder):
        folder.mkdir()
        git(folder, "init", "--bare", "--initial-branch", "main")
        git(folder, "fast-import", "--quiet", input="\n".join([*self._parts, ""]).encode(errors="surrogateescape"))
        return folder


def _data(text):
    return f"data {len(text.encode())}\n{text}"
