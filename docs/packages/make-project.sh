#!/bin/sh
# Makes the repository of the backport walk-through in the folder `project`: four fixes and two features on `main`,
# and a branch `stable` that forked at v1.0. The folder `advisories` gets a record for each fix.
set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_DATE=2026-01-05T10:00:00Z GIT_COMMITTER_DATE=2026-01-05T10:00:00Z
git init -q -b main project
cd project
git config user.name Example
git config user.email user@example.invalid

commit() { git add . && git commit -q -m "$1" -m "$2"; }
# copy NAME CHECK: write NAME.c, with a function that copies its input after these lines.
copy() {
    printf 'int read_%s(struct %s *out, const char *in, size_t len)\n{\n%b\tmemcpy(out->%s, in, len);\n\treturn 0;\n}\n' \
        "$1" "$1" "$2" "$1" > "$1.c"
}
fix() {
    copy "$1" "\tif (len > sizeof(out->$1))\n\t\treturn -EINVAL;\n"
    commit "$1: check the length before copying" "A crafted $1 could overflow the buffer on the heap."
}

copy name; copy path; copy header
commit "Read names, paths and headers"
git tag v1.0

printf 'const char *colour = "green";\n' > colour.c
commit "Show names in colour"
fix name
printf 'int read_cookie(struct jar *jar, const char *text)\n{\n\tstrcpy(jar->cookie, text);\n\treturn 0;\n}\n' > cookie.c
commit "Add support for cookies"
fix path
fix header
sed 's/strcpy(jar->cookie, text)/strlcpy(jar->cookie, text, sizeof(jar->cookie))/' cookie.c > new && mv new cookie.c
commit "cookie: bound the copy" "A crafted cookie could overflow the buffer on the heap."
git tag v1.1

git switch -q -c stable v1.0
git cherry-pick -x main~4 > /dev/null
copy header '\tlog_header(in, len);\n'
commit "Log each header"

# advisory ID SUMMARY MORE: write an OSV record that v1.1 fixed, with further fields.
mkdir ../advisories
advisory() {
    printf '{"id": "%s", "modified": "2026-01-06T00:00:00Z", "summary": "%s", %s "affected": [{"ranges": [%s]}]}\n' "$1" "$2" "$3" \
        '{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "1.1"}]}' > "../advisories/$1.json"
}
link() { printf '"references": [{"type": "FIX", "url": "https://example.org/project/commit/%s"}],' "$(git rev-parse "$1")"; }
advisory EXAMPLE-2026-1 "Heap overflow on a long name" "$(link main~4)"
advisory EXAMPLE-2026-2 "Heap overflow on a long path" "$(link main~2)"
advisory EXAMPLE-2026-3 "Heap overflow in read_header"
advisory EXAMPLE-2026-4 "Heap overflow on a long cookie" "$(link main)"
