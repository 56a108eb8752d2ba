# shellcheck shell=bash
# Completion for tarn. The commands, options and most choices come from its own help.

_tarn() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} tarn=${COMP_WORDS[0]}
    local choices
    if [ "$COMP_CWORD" -eq 1 ]; then
        choices="--help --version $("$tarn" --help | awk '/^  [a-z]/ { print $1 }')"
    elif [ "$before" = --set ]; then
        choices="retain= orphan-age= keep-versions= trash= reclaim= exclude="
        compopt -o nospace 2>/dev/null
    elif [ "$before" = --unset ]; then
        choices="retain orphan-age keep-versions trash reclaim exclude hold"
    elif [[ $word == -* ]]; then
        choices=$("$tarn" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^  --/ { print $1 }')
    else
        choices=$("$tarn" "${COMP_WORDS[1]}" --help 2>/dev/null |
            awk -v option="$before" '$1 == option && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _tarn tarn
