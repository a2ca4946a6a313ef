# Runs "$compiler" with "$sysroot", and without any folder of this machine's own headers and libraries.
# scripts.py puts those variables and the function `run` above these lines.

# A setup.py, or a script such as xml2-config, may name such a folder outright.
is_machines() {
    case $1 in /*) ;; *) return 1 ;; esac
    folders=/usr/include:/usr/lib:/usr/lib64:/usr/local/include:/usr/local/lib:/usr/local/lib64:/lib:/lib64
    folders=$folders:${TRUEWHEEL_MACHINE_FOLDERS:+$TRUEWHEEL_MACHINE_FOLDERS:}
    while [ -n "$folders" ]; do
        case $1/ in "${folders%%:*}"/*) return 0 ;; esac
        folders=${folders#*:}
    done
    return 1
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
    -I/* | -L/*) is_machines "${word#-?}" && word=${word%%/*}$sysroot/absent ;;
    -isystem/* | -idirafter/* | -iquote/*) is_machines "/${word#*/}" && word=${word%%/*}$sysroot/absent ;;
    /*)
        case $previous:$word in
        -I:* | -L:* | -isystem:* | -idirafter:* | -iquote:*) is_machines "$word" && word=$sysroot/absent ;;
        -o:*) ;;
        -include:* | *.so | *.so.* | *.a | *.o)
            if is_machines "$word"; then
                echo "truewheel: error: $word is this machine's, and not for $triple" >&2
                exit 1
            fi
            ;;
        esac
        ;;
    esac
    previous=$word
    set -- "$@" "$word"
done
# An option for the linker would make GCC link, even when it is only asked for its version.
case $#:${1-} in 0: | 1:-*) makes=object ;; esac
run "$@"
