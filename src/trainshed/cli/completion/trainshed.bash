# Completion of trainshed for bash. Add to ~/.bashrc: eval "$(trainshed completion bash)"
_trainshed() {
    local kind word
    COMPREPLY=()
    {
        read -r kind
        while IFS= read -r word; do COMPREPLY+=("$word"); done
    } < <("${1/#\~/$HOME}" completion bash --line="${COMP_LINE:0:COMP_POINT}" --word="$2" 2>/dev/null </dev/null)
    if [[ $kind == files ]]; then compopt -o default 2>/dev/null; fi
}
complete -F _trainshed trainshed
