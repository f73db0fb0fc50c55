# shellcheck shell=bash
# Completes the commands and flags of Copse's programs from their --help, and otherwise file names.
_copse() {
    local word=${COMP_WORDS[COMP_CWORD]} asked=("$1") pattern='^  (-[a-z], )?(--[a-z-]+).*/\2'
    if [[ ${1##*/} == copse && $COMP_CWORD == 1 && $word != -* ]]; then
        pattern='^  ([a-z]+) .*/\1'
    elif [[ $word != -* ]]; then
        return
    elif [[ ${1##*/} == copse && $COMP_CWORD -gt 1 ]]; then
        asked+=("${COMP_WORDS[1]}")
    fi
    local choices
    choices=$("${asked[@]}" --help 2> /dev/null | sed -En "s/$pattern/p")
    mapfile -t COMPREPLY < <(compgen -W "$choices --help" -- "$word")
}
complete -o default -F _copse copse copse-scheduler copse-worker
