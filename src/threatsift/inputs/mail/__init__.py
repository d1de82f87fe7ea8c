"""Messages, mailboxes and pages saved as MHTML. Nothing in them is executed or fetched.

1. `recognising` tells them from patch mails, and `reader` cuts a mailbox into messages.
2. `mime` parses each within the `limits`. Outlook's .msg is first turned into MIME.
3. `senders` reads who sent it from the headers, or from the quoted headers of a forwarded message. `trace` reads
   the headers that servers added.
4. `parts` goes through its bodies and attachments. It finds `links`, opens `archives` and `documents`, and tells by
   `file_kinds` which files run and which cannot be read.
"""
