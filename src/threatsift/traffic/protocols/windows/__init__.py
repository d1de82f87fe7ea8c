"""The protocols of a Windows network: SMB, DCE-RPC, Kerberos and NTLM, and the names that DHCP and NetBIOS give.

1. `decoder` picks their packets out of a batch, with a few array operations. Other traffic costs nothing more.
2. `framing` cuts TCP streams into messages, and skips the bulk of each long one.
3. A module for each protocol reads the few fields that a finding needs, in plain Python. A field that lies beyond the
   captured bytes raises `struct.error`, which ends the reading of that one message.
"""
