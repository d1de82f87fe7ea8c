"""Cases: `joining` keeps the findings of each host, `stories` scores and titles them, and `chain` lists the steps.

`campaigns` joins the alerts on messages, which have no host.
"""
