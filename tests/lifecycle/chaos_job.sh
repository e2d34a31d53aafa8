# One replica of a job of the chaos test. It writes what it does, and what it finds amiss, into the test's ledger.
# Its locks are inherited by all that it starts, so they are free only once every such process is gone.
cd "$CHAOS_FOLDER"
me="$NAME $TRAINSHED_ATTEMPT $1"
note() { echo "$me $1" >> ledger; }

note started
mkdir -p "locks/$NAME"
for lock in "locks/$NAME"/*; do
    if [[ -e $lock && $lock != */$TRAINSHED_ATTEMPT-* ]]; then flock -ns "$lock" true || note overlapped; fi
done
exec 8> "locks/$NAME/$TRAINSHED_ATTEMPT-$1"
flock -n 8 || note overlapped
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
    exec {card}> "locks/gpu-$gpu"
    flock -n $card || note shared-a-gpu
done

if [[ $STUBBORN ]]; then
    (setsid bash -c "trap '' TERM; touch 'ready/$me'; exec sleep 1000" &)
    until [[ -e ready/$me ]]; do sleep 0.05; done
fi
sleep "$WORK_SECONDS"
if ((TRAINSHED_ATTEMPT <= FAILURES)); then
    (($1 == FAILING_RANK)) || exec sleep 1000
    note failed
    exit 3
fi
if [[ $GATED ]]; then
    until [[ -e gates/$NAME ]]; do sleep 0.2; done
fi
[[ -z $out ]] || echo "$NAME" > "$out/result-$1"
note finished
