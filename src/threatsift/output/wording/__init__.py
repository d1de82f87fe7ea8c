"""The sentences that several formats share, about cases, fixes, marks, rules, models and whole scans."""
