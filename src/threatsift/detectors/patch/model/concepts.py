"""Words that mean the same in every project and language. Only their first six letters count.

A phrase has an underscore. The weight of a concept is learned; only its spellings are given here.
"""

KEYWORDS = (
    "if else elif for while return goto break continue throw raise try catch except finally null nil none true "
    "false not and or in is len length size sizeof int unsigned long char new delete free assert def func function "
    "class import static const var let err error isset empty instanceof typeof max min this self"
)

# Looked for in the subject, the message, and the added comments, tests and documents.
PROSE = {
    "security": "security secure insecure unsafe vulnerability vuln exploit attack attacker malicious crafted evil "
    "untrusted advisory harden hackerone huntr disclosure abuse threat dangerous arbitrary bounty cwe",
    "injection": "xss csrf xsrf ssrf xxe sqli rce injection inject crlf smuggling clickjacking cross_site "
    "sql_injection code_execution remote_code prototype_pollution pollution gadget open_redirect "
    "spoofing forgery hijack poisoning",
    "escaping": "escape escaping unescaped sanitize unsanitized sanitation quoting encode htmlspecialchars "
    "purify strip",
    "paths": "traversal symlink symlinks outside slip canonical dotdot breakout sandbox",
    "access": "bypass privilege permission unauthorized authorization authentication auth access_control acl forbidden "
    "admin role owner restrict deny disallow whitelist blacklist allowlist denylist blocklist block reject enforce",
    "secrets": "password credential secret token session cookie sensitive expose leak leaking timing constant_time "
    "random entropy nonce certificate signature brute redact",
    "memory": "overflow underflow overrun overread oob bounds boundary uaf after_free double_free heap corruption "
    "uninitialized dereference deref segfault dangling off_by kasan asan ubsan valgrind",
    "exhaustion": "dos denial redos backtracking catastrophic exhaust infinite unbounded recursion bomb limit limits "
    "excessive quadratic hang oom rate_limit too_large too_many",
    "checking": "validate check checks checking verify ensure prevent protect avoid invalid malformed illegal missing "
    "strict mitigate properly guard",
    "crashes": "crash crashes panic oops fuzz fuzzer fuzzing syzkaller syzbot abort race deadlock",
    "input": "input user_input parameter param header request remote url uri supplied controlled",
    "credit": "reported report thanks credit discovered researcher found_by",
    "fixing": "fix fixes fixed fixing bug issue correct",
    "upkeep": "refactor cleanup clean rename typo typos style lint whitespace format unused simplify move moved chore "
    "deprecated comment comments javadoc docs documentation warning warnings tidy cosmetic reorder polish spelling",
    "features": "feat feature implement support introduce new option enhancement improve ability api",
    "project": "test tests build bump release version upgrade dependency translation ci flaky merge revert",
    "appearance": "ui css layout button display icon theme logging log debug performance optimize speed",
}

# Looked for in the added and the removed code, and around it.
CODE = {
    "a condition": "if elif unless assert",
    "an error exit": "throw raise einval illegal invalid errorf abort die fail reject bad",
    "a bounds check": "len length size sizeof max min limit bound bounds overflow remaining range exceed large",
    "a null check": "null nil none nullptr isset undefined empty",
    "escaping": "escape escaped esc sanitize htmlspecialchars htmlentities specialchars quote encode urlencode purify "
    "strip safe clean filter intval attribute",
    "validation": "validate valid verify check ensure allowed whitelist blacklist allowlist deny match pattern regex",
    "a permission check": "permission perm perms auth authorize authenticate access capable admin role owner forbidden "
    "unauthorized denied privileged restricted acl security secure trusted",
    "a token check": "csrf xsrf token nonce origin referer session cookie",
    "handling of secrets": "password secret credential random crypto hmac digest hash constant tls ssl cert",
    "a path check": "realpath canonical normalize symlink lstat nofollow abs basename prefix starts rel",
    "a free": "free kfree release destroy unref put close dispose",
    "a lock": "lock unlock mutex spin synchronized atomic rcu",
    "initialisation": "memset calloc kzalloc zalloc mallocz zero",
    "a risky call": "eval exec system shell popen pickle unserialize deserialize strcpy sprintf strcat memcpy inner "
    "raw redirect proto prototype entity external",
    "logging": "log logger debug printk printf trace info warn",
}

# Added in the second edition of the features, mostly for Ruby and Rust.
MORE_KEYWORDS = "unless elsif rescue ensure end do fn mut match some ok unsafe unwrap impl pub usize"
MORE = {
    "memory": "unsound unsoundness soundness miri undefined_behavior data_race",
    "injection": "mass_assignment",
    "a condition": "elsif",
    "an error exit": "bail",
    "a bounds check": "checked saturating bytesize",
    "a null check": "blank",
    "escaping": "scrub shellwords",
    "a permission check": "permit",
    "a token check": "forgery",
    "a free": "drop",
    "a risky call": "unsafe transmute unchecked unwrap constantize marshal",
}
