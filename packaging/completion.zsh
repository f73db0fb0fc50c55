#compdef copse copse-scheduler copse-worker
# Completes commands, flags and their choices from --help, which is printed from the table of options.
local -a asked specs match mbegin mend
local line name value help action MATCH MBEGIN MEND
asked=($words[1])
if [[ $service == copse ]]; then
    if ((CURRENT == 2)); then
        specs=(${(f)"$($asked --help | sed -En 's/^  ([a-z]+) +(.*)/\1:\2/p')"})
        _describe command specs
        return
    fi
    asked+=($words[2])
    shift words
    ((CURRENT--))
fi
for line in ${(f)"$($asked --help 2> /dev/null)"}; do
    [[ $line =~ '^  (-[a-z], )?(--[a-z-]+) ([^ ]*) +(.*)$' ]] || continue
    name=$match[2] value=$match[3] help=$match[4] action=_files
    [[ $help =~ '\[([a-z|]+)\]' ]] && action="(${match[1]//|/ })"
    specs+=("*${name}[${help//(#m)[][\\:]/\\$MATCH}]${value:+:${value//:/\\:}:$action}")
done
_arguments $specs '*:file:_files'
