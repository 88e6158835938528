# Completion of mtracer for bash. mtracer works out the candidates; without any, files are offered.
# shellcheck shell=bash
_mtracer() {
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    if [[ ${COMP_WORDS[1]} == leaks || ${COMP_WORDS[1]} == diff ]] && ((COMP_CWORD > 1)) && [[ $3 != -* ]]; then
        # Here a source may stand where a pid or a snapshot does.
        compopt -o plusdirs 2>/dev/null || true
    fi
}
complete -o default -F _mtracer mtracer
