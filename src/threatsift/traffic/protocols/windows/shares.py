"""What both versions of SMB do with shares, files and pipes, and the events that come of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from threatsift.traffic.protocols.rows import Connection, EventRows, RecentItems
from threatsift.traffic.protocols.windows.ntlm import find_logon
from threatsift.traffic.protocols.windows.rpc import RpcReader

SUCCESS = 0
# Options of a request to open a file, and the attribute that its answer gives a folder.
DELETE_ON_CLOSE, IS_FOLDER = 0x1000, 0x10
# How an answer says that the file was there, and was left as it was.
_OPENED = 1
_PIPES = "IPC$"
_MOST_ITEMS = 100_000


@dataclass(slots=True)
class OpenFile:
    """A file or a named pipe that a connection has open."""

    share: str | None
    name: str
    deletes_on_close: bool = False
    # Each kind of action is an event only once while the file is open.
    actions: set[str] = field(default_factory=set)


class Shares:
    """Follows the shares and files that each connection has open. `request` is the number that pairs an answer."""

    def __init__(self, rows: EventRows, rpc: RpcReader) -> None:
        self._rows, self._rpc = rows, rpc
        self._shares: RecentItems[Hashable, str] = RecentItems(_MOST_ITEMS)
        self._files: RecentItems[Hashable, OpenFile] = RecentItems(_MOST_ITEMS)
        # The requests that wait for their answer.
        self._asked_shares: RecentItems[Hashable, str] = RecentItems(_MOST_ITEMS)
        self._asked_files: RecentItems[Hashable, OpenFile] = RecentItems(_MOST_ITEMS)
        self._asked_logons: RecentItems[Hashable, dict[str, str | None]] = RecentItems(_MOST_ITEMS)

    def ask_logon(self, connection: Connection, request: int, message: bytes) -> None:
        """Keep the NTLM logon in a request until it is answered."""
        logon = find_logon(message)
        if logon:
            self._asked_logons[connection, request] = logon

    def answer_logon(self, connection: Connection, request: int, status: int) -> None:
        """Make an event of the logon that this answer accepts or refuses."""
        logon = self._asked_logons.pop((connection, request), None)
        if logon:
            self._rows.add("ntlm", connection, **logon, success=status == SUCCESS)

    def ask_share(self, connection: Connection, request: int, path: str) -> None:
        self._asked_shares[connection, request] = path.rpartition("\\")[2]

    def answer_share(self, connection: Connection, request: int, status: int, tree: int) -> None:
        """Remember the share that this answer grants, and make an event of it."""
        share = self._asked_shares.pop((connection, request), None)
        if share is not None and status == SUCCESS:
            self._shares[connection, tree] = share
            self._rows.add("smb", connection, action="connect", share=share)

    def name_file(self, connection: Connection, tree: int, name: str) -> OpenFile:
        """Describe a file by the share that its tree stands for."""
        share = self._shares.get((connection, tree))
        if share is not None:
            self._shares.move_to_end((connection, tree))
        return OpenFile(share, name.lstrip("\\"))

    def ask_file(self, connection: Connection, request: int, tree: int, name: str, options: int = 0) -> OpenFile:
        """Keep the file that a request wants to open until it is answered, and return it."""
        file = self._asked_files[connection, request] = self.name_file(connection, tree, name)
        file.deletes_on_close = bool(options & DELETE_ON_CLOSE)
        return file

    def answer_file(self, connection: Connection, request: int, handle: bytes, outcome: int, attributes: int) -> None:
        """Note that a file was opened. `outcome` says whether it was there before."""
        file = self._asked_files.pop((connection, request), None)
        if file:
            self._files[connection, handle] = file
            if outcome == _OPENED or (file.share or "").upper() == _PIPES:
                self.act(connection, file, "open")
            else:
                self.act(connection, file, "create folder" if attributes & IS_FOLDER else "create")
            if file.deletes_on_close:
                self.act(connection, file, "delete")

    def refuse_file(self, connection: Connection, request: int) -> None:
        self._asked_files.pop((connection, request), None)

    def get_file(self, connection: Connection, handle: bytes) -> OpenFile | None:
        return self._files.get((connection, handle))

    def close(self, connection: Connection, handle: bytes) -> None:
        self._files.pop((connection, handle), None)

    def act(self, connection: Connection, file: OpenFile | None, action: str) -> None:
        """Make an event of an action on a file, unless that only uses a pipe or was done before."""
        if file and action not in file.actions and (action == "open" or (file.share or "").upper() != _PIPES):
            file.actions.add(action)
            self._rows.add("smb", connection, action=action, share=file.share, name=file.name)

    def rename(self, connection: Connection, file: OpenFile | None, new_name: str) -> None:
        """Give an open file its new name, and make an event of that."""
        if file:
            old_name, file.name = file.name, new_name.lstrip("\\")
            self._rows.add("smb", connection, action="rename", share=file.share, name=file.name, old_name=old_name)

    def write(self, connection: Connection, tree: int, handle: bytes, file: OpenFile | None, data: bytes) -> None:
        """Take data for a file or a pipe. Where the capture began later than the share was opened, it may be either."""
        self.act(connection, file, "write")
        if self._shares.get((connection, tree), _PIPES).upper() == _PIPES:
            self.call_pipe(connection, handle, file, data)

    def call_pipe(self, connection: Connection, handle: bytes, file: OpenFile | None, data: bytes) -> None:
        self._rpc.read(connection, data, handle, file.name if file else None)
