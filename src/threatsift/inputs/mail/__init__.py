"""Messages, mailboxes and pages saved as MHTML. Nothing in them is executed or fetched.

`recognising` tells them from patch mails, `reader` cuts a mailbox into messages, and `mime` parses each within limits.
`parts` gathers a message's pages and `links`, also from forwarded messages and `archives`.
"""
