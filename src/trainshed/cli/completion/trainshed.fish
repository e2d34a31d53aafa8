# Completion of trainshed for fish. Run: trainshed completion fish > ~/.config/fish/completions/trainshed.fish
function __trainshed_complete
    type -q trainshed; or return
    set -l answer (trainshed completion fish --line=(commandline -cp | string collect) 2>/dev/null </dev/null)
    if test "$answer[1]" = files
        # fish offers files to a command that it does not know.
        complete -C "__trainshed_files "(commandline -ct | string collect --allow-empty)
    else
        string join \n -- $answer[2..-1]
    end
end
complete -c trainshed -f -a '(__trainshed_complete)'
