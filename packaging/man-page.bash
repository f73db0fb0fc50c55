#!/usr/bin/env bash
# Usage: man-page.bash PROGRAM. Writes its man page from its --help, so that the two always agree.
set -euo pipefail
program=$1 name=${1##*/}

escape() {
    sed "s/\\\\/\\\\e/g; s/-/\\\\-/g; s/^[.']/\\\\\&&/"
}

# An indented line is a term, two spaces or more, and its meaning.
as_roff() {
    escape | sed -E '/^$/d; s/^ +([^ ]+( [^ ]+)*)  +(.*)/.TP\n\\fB\1\\fR\n\\\&\3/; t; s/^ */.PP\n/'
}

help=$("$program" --help)
echo ".TH ${name^^} 1 \"\" \"$("$program" --version)\""
echo ".ad l"
echo ".SH NAME"
echo "$name - $(head -n 1 <<< "$help")" | escape
echo ".SH DESCRIPTION"
tail -n +2 <<< "$help" | as_roff
sed -n 's/^  \([a-z]\+\) .*/\1/p' <<< "$help" | while read -r command; do
    echo ".SH ${name^^} ${command^^}"
    "$program" "$command" --help | as_roff
done
echo ".SH SEE ALSO"
printf '%s\n' '\fBcopse\fR(1), \fBcopse\-scheduler\fR(1), \fBcopse\-worker\fR(1),'
echo "and the manual in share/doc/copse."
