# Runs "$compiler" with "$sysroot", and without any folder of this machine's own headers and libraries.
# scripts.py puts those variables and the function `run` above these lines.

# A setup.py, or a script such as xml2-config, may name such a folder outright.
is_machines() {
    case $1 in /*) ;; *) return 1 ;; esac
    case $1/ in */../* | */./* | *//?*)
        if [ -d "$1" ]; then set -- "$(cd "$1" && pwd -P)"; else set -- "$(cd "${1%/*}" 2>/dev/null && pwd -P)/${1##*/}"; fi
        ;;
    esac
    folders=/usr/include:/usr/lib:/usr/lib64:/usr/local/include:/usr/local/lib:/usr/local/lib64:/lib:/lib64
    folders=$folders:${TRUEWHEEL_MACHINE_FOLDERS:+$TRUEWHEEL_MACHINE_FOLDERS:}
    while [ -n "$folders" ]; do
        case $1/ in "${folders%%:*}"/*) return 0 ;; esac
        folders=${folders#*:}
    done
    return 1
}

refuse() {
    echo "truewheel: error: $1 is this machine's, and not for $triple" >&2
    exit 1
}

# Sets `word` to the -Wl, option in it, with the same folders dropped.
for_linker() {
    rest=${word#-Wl,}, word=-Wl before=
    while [ -n "$rest" ]; do
        part=${rest%%,*} rest=${rest#*,}
        case $before:$part in
        *:-L/* | *:--library-path=/*) is_machines "/${part#*/}" && part=${part%%/*}$sysroot/absent ;;
        -L:/* | --library-path:/*) is_machines "$part" && part=$sysroot/absent ;;
        -*dynamic-linker:* | -soname:*) ;;
        *:/*.so | *:/*.so.* | *:/*.a | *:/*.o) is_machines "$part" && refuse "$part" ;;
        esac
        before=$part word=$word,$part
    done
}

if [ "$*" = -dumpmachine ]; then
    echo "$triple"
    exit
fi
makes=program
previous=
for word; do
    shift
    case $word in
    -c | -S | -E | -M | -MM | -r | -fsyntax-only) makes=object ;;
    -shared) [ $makes = object ] || makes=library ;;
    -march=native | -mcpu=native) refuse "the CPU that $word names" ;;
    -fopenmp | -lgomp)
        case $triple in *musl) echo "truewheel: error: $triple has no OpenMP runtime" >&2 && exit 1 ;; esac
        ;;
    -Wl,*/*) for_linker ;;
    -I/* | -L/*) is_machines "${word#-?}" && word=${word%%/*}$sysroot/absent ;;
    -isystem/* | -idirafter/* | -iquote/*) is_machines "/${word#*/}" && word=${word%%/*}$sysroot/absent ;;
    /*)
        case $previous:$word in
        -I:* | -L:* | -isystem:* | -idirafter:* | -iquote:*) is_machines "$word" && word=$sysroot/absent ;;
        -o:*) ;;
        -include:* | *.so | *.so.* | *.a | *.o) is_machines "$word" && refuse "$word" ;;
        esac
        ;;
    esac
    [ "$word" = -Xlinker ] || previous=$word
    set -- "$@" "$word"
done
# An option for the linker would make GCC link, even when it is only asked for its version.
case $#:${1-} in 0: | 1:-*) makes=object ;; esac
run "$@"
