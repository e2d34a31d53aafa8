#compdef trainshed
# Completion of trainshed for zsh. Add to ~/.zshrc, after compinit: eval "$(trainshed completion zsh)"
_trainshed() {
    local -a answer
    answer=("${(@f)$(${~words[1]} completion zsh --line="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null </dev/null)}")
    if [[ $answer[1] == files ]]; then
        compset -P 1 '--*='
        _files
    else
        shift answer
        _describe trainshed answer
    fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _trainshed "$@"; else compdef _trainshed trainshed; fi
