"""What a repository's history says about a commit. Tables of labelled commits use the same names for their columns.

"Prior" counts the commits of the default branch that are no merges and were committed earlier. An author is a name
in lower case, and a tag counts if its name holds a version. A value that is not known is NaN.
"""

# By the part of a history that each needs, which is there or missing as a whole.
HISTORY_PARTS = {
    "commit": ("author_is_bot", "author_differs_from_committer", "committed_on_github", "commit_delay_hours"),
    "branch": (
        "project_prior_commits", "hours_since_previous_commit", "commits_earlier_same_day", "commits_same_day",
        "days_since_previous_tag", "on_first_parent", "same_subject_default_branch",
    ),
    "author": ("author_prior_commits", "author_days_since_first", "author_prior_security_commits"),
    "files": (
        "author_known_files_share", "files_new_share", "files_days_since_change_min", "files_days_since_change_max",
        "files_prior_changes_mean", "files_prior_security_mean", "files_prior_security_max",
    ),
    "release": ("commits_to_next_tag", "days_to_next_tag", "next_tag_is_patch", "days_to_any_patch_tag"),
    "backports": ("same_subject_other_refs",),
}  # fmt: skip
HISTORY = tuple(name for names in HISTORY_PARTS.values() for name in names)
