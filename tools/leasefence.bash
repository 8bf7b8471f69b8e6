# shellcheck shell=bash
# Bash completion for leasefence(1). The options come from the program's own help.

_leasefence_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

# Prints each option of a subcommand on a line, with "=" after it if it takes a value.
_leasefence_options() {
    "${COMP_WORDS[0]}" ${1:+"$1"} --help 2>/dev/null | awk '
        /^  (-.,|   ) --/ {
            count = $1 ~ /,$/ ? 2 : 1
            mark = $(count + 1) ~ /^[A-Z]+$/ ? "=" : ""
            print $count mark
            if (count == 2) print substr($1, 1, 2) mark
        }'
}

_leasefence() {
    local current=${COMP_WORDS[COMP_CWORD]} subcommand='' operands=0 pending='' options index word
    COMPREPLY=()
    options=$(_leasefence_options)
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == = ]]; then
            continue
        elif [[ $word == : ]]; then
            # Readline splits host:port into three words.
            pending=port
        elif [[ $pending ]]; then
            pending=
        elif [[ $word == -- ]]; then
            if ((index + 1 == COMP_CWORD)); then
                _leasefence_offer -c
            fi
            return 0
        elif [[ $'\n'$options$'\n' == *$'\n'"$word="$'\n'* ]]; then
            pending=$word
        elif [[ $word != -* && $subcommand ]]; then
            operands=$((operands + 1))
        elif [[ $word != -* ]]; then
            subcommand=$word
            options=$(_leasefence_options "$subcommand")
        fi
    done
    if [[ $current == = ]]; then
        current=
    fi

    # Whatever offers nothing falls back to file names.
    case $pending:$current:$subcommand:$operands in
    --transport:*) _leasefence_offer -W 'auto gateway grpc' ;;
    [!:]*) ;;
    :-*) _leasefence_offer -W "${options//=/}" ;;
    *::0) _leasefence_offer -W 'run elect leader transfer shards status break reap file s3 check get put delete once schema doctor advance probe' ;;
    *:file:0) _leasefence_offer -W 'read write claim mark highest reset' ;;
    *:s3:0) _leasefence_offer -W 'read write claim delete mark highest reset' ;;
    *:schema:0) _leasefence_offer -W 'postgres mysql sqlite redis' ;;
    esac
    return 0
}

complete -o default -F _leasefence leasefence
