#!/usr/bin/env bash
# The command on a real terminal, under a shell with job control.
# shellcheck disable=SC2016  # quoted scripts are for the commands to expand
# shellcheck source=tests/cli/common.sh
. "$TEST_SOURCE_DIR/tests/cli/common.sh"

# Starts a program on a pseudo-terminal, which `press` types on and the file screen records.
open_terminal() {
    mkfifo keyboard
    exec {keyboard}<>keyboard
    SHELL=/bin/sh TERM=dumb HISTFILE=/dev/null env --default-signal \
        script --quiet --return --flush --command "exec $1" /dev/null <keyboard >screen &
    terminal=$!
}

open_shell() {
    open_terminal 'bash --norc --noediting -i'
    enter 'touch prompt'
    wait_until test -e prompt
}

press() {
    printf %s "$1" >&"$keyboard"
}

enter() {
    press "$1"$'\n'
}

# The status of the shell's last command.
last_status_is() {
    rm -f status
    enter 'echo $? >status'
    wait_until test -s status
    equal "$(<status)" "$1"
}

test_the_command_reads_the_terminal() {
    open_shell
    enter "leasefence run $NAME -- sh -c 'touch ready; head -1 /dev/tty >typed; test -t 0 -a -t 1'"
    wait_until test -e ready
    enter hello
    wait_until has typed hello
    last_status_is 0
}

test_each_term_of_elect_reads_the_terminal() {
    open_shell
    enter "leasefence elect $NAME -- sh -c 'echo >>terms; head -1 /dev/tty >typed'"
    wait_until has_lines terms 1
    leasefence break --token "$(token_of "$NAME")" "$NAME"
    wait_until has_lines terms 2
    enter hello
    wait_until has typed hello
    last_status_is 0
}

test_a_waiter_says_whom_it_waits_for() {
    hold --label $'backup\e[2J' "$NAME"
    local holder=$!
    exits 0 leasefence run -w 300ms -E 0 "$NAME" -- true
    [[ ! -s err ]]
    open_shell
    enter "leasefence run $NAME -- true"
    wait_until has screen "held by $HOSTNAME:$holder backup\\x1b[2J (1 ahead)"
    press $'\003'
    wait_until has_keys "$NAME/" 1
    last_status_is 130
    stop $holder
}

test_ctrl_c_reaches_the_command_once() {
    cat >count <<'END'
trap 'echo INT >>got' INT
trap 'exit 0' USR1
echo $PPID >ready
while :; do sleep 0.05; done
END
    open_terminal "bash -c 'trap : INT; leasefence run $NAME -- bash count; exit'"
    wait_until test -s ready
    # With the wrapper held back, a second copy could not merge with the first.
    local wrapper
    wrapper=$(field "$(<ready)" PPid)
    kill -STOP "$wrapper"
    press $'\003'
    wait_until has got INT
    kill -USR1 "$wrapper"
    kill -CONT "$wrapper"
    ends_with 0 "$terminal"
    equal "$(<got)" INT
}

test_ctrl_c_ends_a_shell_loop() {
    open_terminal "bash -c 'for round in 1 2; do leasefence run $NAME -- linger pids; done'"
    wait_until test -s pids
    press $'\003'
    wait_until gone "$terminal"
    equal "$(wc -l <pids)" 1
    has_keys "$NAME/" 0
}

test_a_short_ctrl_z_keeps_the_lock() {
    open_shell
    enter "leasefence run --ttl 5m $NAME -- sh -c 'echo \$\$ >pid; head -1 >typed'"
    wait_until test -s pid
    press $'\032'
    wait_until has screen Stopped
    is_stopped "$(<pid)"
    enter fg
    wait_until not is_stopped "$(<pid)"
    enter hello
    wait_until has typed hello
    last_status_is 0
}

test_a_long_ctrl_z_ends_the_tree_before_a_rival_starts() {
    open_shell
    enter "leasefence run --ttl 3s $NAME -- stubborn pids"
    wait_until has_lines pids 4
    press $'\032'
    wait_until has screen Stopped
    leasefence run "$NAME" -- none-alive pids
    enter fg
    last_status_is 79
}

test_a_hangup_reaches_the_command() {
    open_terminal "leasefence run --ttl 5m $NAME -- linger pids"
    wait_until test -s pids
    kill -KILL "$terminal"
    leasefence run -w 30s "$NAME" -- none-alive pids
}

test_watch_redraws_within_the_screen() {
    hold "$NAME"-{1..9}
    open_terminal "sh -c 'stty rows 8; exec leasefence status --watch $NAME'"
    wait_until has screen "and more"
    has screen $'\e[H\e[JLOCK'
    has screen "$NAME-5"
    not has screen "$NAME-6"
}

use_cluster
run_tests
