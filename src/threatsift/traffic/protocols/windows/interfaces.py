"""The DCE-RPC interfaces and operations that have names in events. The names are those of Zeek's logs.

The numbers are from Microsoft's open specifications. Any other interface appears as its UUID, and any other operation
as its number.
"""

from typing import NamedTuple


class Interface(NamedTuple):
    """One interface, with the names of its operations by their numbers."""

    uuid: str
    operations: dict[int, str]
    # The named pipe on which only this interface is served.
    pipe: str | None = None


INTERFACES = {
    "svcctl": Interface("367abb81-9844-35f1-ad32-98f038001003", pipe="svcctl", operations={
        11: "ChangeServiceConfigW", 12: "CreateServiceW", 15: "OpenSCManagerW", 19: "StartServiceW",
        23: "ChangeServiceConfigA", 24: "CreateServiceA", 27: "OpenSCManagerA", 31: "StartServiceA",
        44: "CreateServiceWOW64A", 45: "CreateServiceWOW64W", 60: "CreateWowService", 64: "OpenSCManager2",
    }),
    "atsvc": Interface("1ff70682-0a51-30e8-076d-740be8cee98b", {0: "NetrJobAdd"}),
    "ITaskSchedulerService": Interface(
        "86d35949-83c9-4044-b424-db363231fd0c", {1: "SchRpcRegisterTask", 12: "SchRpcRun"}
    ),
    "IWbemServices": Interface("9556dc99-828c-11cf-a37e-00aa003240c7", {
        8: "PutClass", 9: "PutClassAsync", 14: "PutInstance", 15: "PutInstanceAsync", 20: "ExecQuery",
        24: "ExecMethod", 25: "ExecMethodAsync",
    }),
    "IDispatch": Interface("00020400-0000-0000-c000-000000000046", {6: "Invoke"}),
    "winreg": Interface("338cd001-2244-31f1-aaaa-900038001003", pipe="winreg", operations={
        20: "BaseRegSaveKey", 22: "BaseRegSetValue", 31: "BaseRegSaveKeyEx",
    }),
    "eventlog": Interface("82273fdc-e32a-18c3-3f78-827929dc23ea", pipe="eventlog", operations={
        0: "ElfrClearELFW", 12: "ElfrClearELFA",
    }),
    "IEventService": Interface("f6beaff7-1e19-4fbb-9f8f-b89e2018337c", {6: "EvtRpcClearLog"}),
    "drsuapi": Interface("e3514235-4b06-11d1-ab04-00c04fc2dcd2", {
        0: "DRSBind", 3: "DRSGetNCChanges", 5: "DRSReplicaAdd", 12: "DRSCrackNames", 17: "DRSAddEntry",
    }),
    "netlogon": Interface("12345678-1234-abcd-ef00-01234567cffb", pipe="netlogon", operations={
        4: "NetrServerReqChallenge", 5: "NetrServerAuthenticate", 15: "NetrServerAuthenticate2",
        26: "NetrServerAuthenticate3", 29: "NetrLogonGetDomainInfo", 30: "NetrServerPasswordSet2",
        39: "NetrLogonSamLogonEx", 45: "NetrLogonSamLogonWithFlags",
    }),
    "lsarpc": Interface("12345778-1234-abcd-ef00-0123456789ab", {43: "LsarRetrievePrivateData"}),
    "samr": Interface("12345778-1234-abcd-ef00-0123456789ac", pipe="samr", operations={
        11: "SamrEnumerateGroupsInDomain", 13: "SamrEnumerateUsersInDomain", 33: "SamrGetMembersInAlias",
    }),
    "srvsvc": Interface("4b324fc8-1670-01d3-1278-5a47bf6ee188", pipe="srvsvc", operations={
        12: "NetrSessionEnum", 15: "NetrShareEnum",
    }),
    "wkssvc": Interface("6bffd098-a112-3610-9833-46c3f87e345a", {2: "NetrWkstaUserEnum"}, pipe="wkssvc"),
}  # fmt: skip
BY_UUID = {interface.uuid: name for name, interface in INTERFACES.items()}
BY_PIPE = {interface.pipe: name for name, interface in INTERFACES.items() if interface.pipe}
# By the interface's name and the number, as in "svcctl 12".
OPERATIONS = {
    f"{name} {number}": operation
    for name, interface in INTERFACES.items()
    for number, operation in interface.operations.items()
}
