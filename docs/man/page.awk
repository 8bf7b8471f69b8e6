# Makes a manual page of one section of a public header, so that the two cannot disagree.
#
#   awk -f page.awk -v page=NAME -v version=V -v date=D examples.md SYM... leasefence-error.h HEADER...
#
# A section starts at "/* ---- Title ----", and its page is named for its first function. What comes
# before the first section is the page of the library. With -v links=1, it prints "FUNCTION PAGE"
# for each other function instead. The .sym files say in which release each function appeared.

function escape(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\-", text)
    return text ~ /^[.']/ ? "\\&" text : text
}

# Comment text to roff: a blank line parts paragraphs, and an indented "NAME  text" is a list item.
function prose(text,    lines, count, i, out, term) {
    count = split(text, lines, "\n")
    for (i = 1; i < count; i++) {
        if (match(lines[i], /^  +LF_[A-Z]+ +/)) {
            term = substr(lines[i], 1, RLENGTH)
            gsub(/ /, "", term)
            out = out ".TP\n.B " term "\n" escape(substr(lines[i], RLENGTH + 1)) "\n"
        } else if (lines[i] != "") {
            out = out (i > 1 && lines[i - 1] == "" ? ".PP\n" : "") escape(lines[i]) "\n"
        }
    }
    return out
}

function open_section(name, summary) {
    sections++
    named[sections] = name
    title[sections] = summary
    header_of[sections] = header
}

# A comment and the declarations under it.
function close_block() {
    if (code != "") {
        body[sections] = body[sections] ".PP\n.EX\n" code ".EE\n"
        if (comment != "") body[sections] = body[sections] ".RS 4\n" prose(comment) ".RE\n"
    } else if (comment ~ /^---- /) {
        summary = substr(comment, 6, index(comment, " ----\n") - 6)
        open_section("", tolower(substr(summary, 1, 1)) substr(summary, 2))
        intro[sections] = prose(substr(comment, length(summary) + 13))
    }
    mentions[sections] = mentions[sections] comment
    comment = code = ""
}

FNR == 1 {
    header = FILENAME
    sub(/.*\//, "", header)
}

header == "examples.md" {
    if (/^## /) example_page = $2
    else if (/^```/) in_example = !in_example
    else if (in_example) example[example_page] = example[example_page] escape($0) "\n"
    next
}

header ~ /\.sym$/ {
    if (/^LEASEFENCE/) {
        release = $1
        sub(/.*_/, "", release)
    } else if ($1 ~ /^lf_/) {
        since[substr($1, 1, length($1) - 1)] = release
    }
    next
}

header == "leasefence-error.h" {
    if (match($0, /\/\* .* \*\//) && $1 ~ /^LF_E/) {
        errors[++error_count] = $1
        meaning[$1] = substr($0, RSTART + 3, RLENGTH - 6)
    }
    next
}

in_comment || /^\/\*/ {
    text = $0
    in_comment = !sub(/ ?\*\/$/, "", text)
    sub(/^(\/\*| \*) ?/, "", text)
    if (comment != "" || text != "") comment = comment text "\n"
    next
}

# The comment at the top: "library: summary.", then the rules for all calls.
/^#ifndef LEASEFENCE/ {
    match(comment, /\n\n/)
    rules[header] = prose(substr(comment, RSTART + 2))
    library[header] = substr(comment, 1, index(comment, ":") - 1)
    summary = substr(comment, length(library[header]) + 3)
    open_section("lib" library[header], substr(summary, 1, index(summary, ".") - 1))
    overview[sections] = 1
    comment = ""
    next
}

/^$/ { close_block(); next }
/^#(if|endif|include|define LEASEFENCE)|^extern|^}$/ { next }

{
    code = code escape($0) "\n"
    if (!/^typedef/ && /^[a-z]/ && match($0, /lf_[a-z0-9_]+\(/)) {
        name = substr($0, RSTART, RLENGTH - 1)
        if (named[sections] == "") named[sections] = name
        else others[sections] = others[sections] " " name
    }
}

function print_releases(s,    names, count, i, calls, releases, release_count) {
    count = split(named[s] others[s], names)
    for (i = 1; i <= count; i++) {
        if (!(names[i] in since)) continue
        if (since[names[i]] in calls) calls[since[names[i]]] = calls[since[names[i]]] ", " names[i]
        else calls[releases[++release_count] = since[names[i]]] = names[i]
    }
    for (i = 1; i <= release_count; i++) {
        printf "%s.TP\nSince %s\n%s\n", i == 1 ? ".SH HISTORY\n" : "", releases[i], calls[releases[i]]
    }
}

function print_page(s,    names, i, listed) {
    names = named[s] others[s]
    gsub(/ /, ", ", names)
    printf ".TH %s 3 %s \"leasefence %s\"\n.nh\n.ad l\n", toupper(named[s]), date, version
    printf ".SH NAME\n%s \\- %s\n", names, escape(title[s])
    printf ".SH SYNOPSIS\n.B #include <%s>\n.PP\n", escape(header_of[s])
    printf "Link with\n.BR \"pkg\\-config \\-\\-cflags \\-\\-libs %s\" .\n", escape(library[header_of[s]])
    if (intro[s] == "") sub(/^\.PP\n/, "", body[s])
    printf ".SH DESCRIPTION\n%s%s", intro[s], body[s]
    printf ".SH \"RESULTS, THREADS AND OWNERSHIP\"\n%s", rules[header_of[s]]
    for (i = 1; i <= error_count; i++) {
        if (overview[s] || index(mentions[s], errors[i])) {
            printf "%s.TP\n.B %s\n%s\n", listed++ ? "" : ".SH ERRORS\n", errors[i], escape(meaning[errors[i]])
        }
    }
    print_releases(s)
    if (named[s] in example) printf ".SH EXAMPLES\n.EX\n%s.EE\n", example[named[s]]
    print ".SH \"SEE ALSO\""
    for (i = 1; i <= sections; i++) {
        if (i != s && (overview[i] || header_of[i] == header_of[s])) printf ".BR %s (3),\n", escape(named[i])
    }
    print ".BR leasefence (1)"
}

END {
    for (s = 1; s <= sections; s++) {
        if (links) {
            for (i = split(others[s], aliases); i > 0; i--) print aliases[i], named[s]
        } else if (named[s] == page) {
            print_page(s)
            exit
        }
    }
    if (!links) {
        print "page.awk: no section starts with " page > "/dev/stderr"
        exit 1
    }
}
