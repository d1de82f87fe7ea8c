"""The MITRE ATT&CK techniques of findings. The ids and names are those of its Enterprise matrix."""

from threatsift.records.findings import Finding
from threatsift.triage.kinds import CONTROLLER, FLOOD_KINDS, KINDS, get_behaviour

DOWNLOAD = "T1105"
_NAMES = {
    "T1003": "OS Credential Dumping",
    "T1003.002": "Security Account Manager",
    "T1003.004": "LSA Secrets",
    "T1003.006": "DCSync",
    "T1007": "System Service Discovery",
    "T1018": "Remote System Discovery",
    "T1021": "Remote Services",
    "T1021.001": "Remote Desktop Protocol",
    "T1021.002": "SMB/Windows Admin Shares",
    "T1021.003": "Distributed Component Object Model",
    "T1021.004": "SSH",
    "T1021.006": "Windows Remote Management",
    "T1033": "System Owner/User Discovery",
    "T1041": "Exfiltration Over C2 Channel",
    "T1046": "Network Service Discovery",
    "T1047": "Windows Management Instrumentation",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1049": "System Network Connections Discovery",
    "T1053.002": "At",
    "T1053.005": "Scheduled Task",
    "T1069.001": "Local Groups",
    "T1069.002": "Domain Groups",
    "T1070.001": "Clear Windows Event Logs",
    "T1071": "Application Layer Protocol",
    "T1071.001": "Web Protocols",
    "T1071.004": "DNS",
    "T1078": "Valid Accounts",
    "T1087": "Account Discovery",
    "T1087.002": "Domain Account",
    "T1095": "Non-Application Layer Protocol",
    "T1105": "Ingress Tool Transfer",
    "T1110": "Brute Force",
    "T1110.001": "Password Guessing",
    "T1110.003": "Password Spraying",
    "T1112": "Modify Registry",
    "T1135": "Network Share Discovery",
    "T1187": "Forced Authentication",
    "T1207": "Rogue Domain Controller",
    "T1210": "Exploitation of Remote Services",
    "T1486": "Data Encrypted for Impact",
    "T1498": "Network Denial of Service",
    "T1499": "Endpoint Denial of Service",
    "T1543.003": "Windows Service",
    "T1546.003": "Windows Management Instrumentation Event Subscription",
    "T1550.002": "Pass the Hash",
    "T1558.003": "Kerberoasting",
    "T1558.004": "AS-REP Roasting",
    "T1566": "Phishing",
    "T1567": "Exfiltration Over Web Service",
    "T1567.002": "Exfiltration to Cloud Storage",
    "T1568.002": "Domain Generation Algorithms",
    "T1569.002": "Service Execution",
    "T1570": "Lateral Tool Transfer",
    "T1572": "Protocol Tunneling",
    "T1583.001": "Acquire Infrastructure: Domains",
    "T1595": "Active Scanning",
}
_WEB_EVIDENCE = ("request", "user_agent", "ja3")
# A flood that is measured in one of these exhausts a server, and not its link.
_SERVER_LOADS = ("peak_requests_per_s", "peak_connections")


def list_techniques(finding: Finding) -> list[str]:
    """Return the ids that the detector gave, or else the one that suits the kind. The main one comes first."""
    details = finding.details
    if details.get("techniques"):
        return list(details["techniques"])
    if finding.kind == CONTROLLER and get_behaviour(finding) == "upload":
        return ["T1041"]
    if finding.kind == CONTROLLER and any(map(details.get, _WEB_EVIDENCE)):
        return ["T1071.001"]
    if finding.kind in FLOOD_KINDS and any(map(details.get, _SERVER_LOADS)):
        return ["T1499"]
    technique = KINDS[finding.kind].technique
    return [technique] if technique else []


def name_technique(id: str) -> str:
    """Return the id with its name, as in "T1046 Network Service Discovery", or alone if the name is not known."""
    return f"{id} {_NAMES[id]}" if id in _NAMES else id
