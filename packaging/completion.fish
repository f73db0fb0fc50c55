# Completes commands, flags and their choices from --help, which is printed from the table of options.
function __copse_add_flags --argument-names program subcommand
    set -l when
    test -n "$subcommand"; and set when --condition "__fish_seen_subcommand_from $subcommand"
    for line in ($program $argv[2..] --help)
        set -l parts (string match --regex '^  (?:-[a-z], )?--([a-z-]+) (\S*) +(.*)$' -- $line)
        or continue
        set -l value
        test -n "$parts[3]"; and set value --require-parameter
        set -l choices (string match --regex '\[([a-z|]+)\]' -- $parts[4])
        and set value --exclusive --arguments (string replace --all '|' ' ' -- $choices[2])
        complete --command $program $when --long-option $parts[2] $value --description $parts[4]
    end
end

set -l program (string replace --regex '.*/(.*)\.fish$' '$1' (status filename))
if test $program = copse
    for line in (copse --help)
        set -l parts (string match --regex '^  ([a-z]+) +(.*)$' -- $line)
        or continue
        complete --command copse --condition __fish_use_subcommand --no-files \
            --arguments $parts[2] --description $parts[3]
        __copse_add_flags copse $parts[2]
    end
else
    __copse_add_flags $program
end
