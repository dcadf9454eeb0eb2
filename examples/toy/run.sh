#!/bin/sh
# The toy run of docs/training.md: SFT, then GRPO and its shuffled-reward control, and an
# evaluation of all three. Usage: examples/toy/run.sh [OUT]. The same command resumes it.
set -eu
out=$(realpath -m "${1:-runs/toy}")
cd "$(dirname "$0")"
export PD_GYM_PATH="$PWD" OMP_NUM_THREADS=1 TRL_EXPERIMENTAL_SILENCE=1
episode_options="--suite suite.toml --reward paper --prompt prompt.txt --max-steps 3 --workers 1"
reply_options="--context 2048 --reply-tokens 40"

train_sft() {
    pd-gym eval --policy guesser:Guesser $episode_options --samples 4 --concurrency 4 --out "$out/teacher"
    python ../../scripts/train_sft.py "$out/teacher" --suite suite.toml --min-reward 0 \
        --model HuggingFaceTB/SmolLM2-135M-Instruct --lora 8 --top-layers 12 --no-schemas \
        --epochs 4 --batch 8 --accumulate 1 --rate 2e-3 --no-checkpointing --save-steps 8 \
        --out "$out/sft"
}

train_grpo() {
    python ../../scripts/train_grpo.py --model "$out/sft/model" $episode_options $reply_options \
        --steps 24 --groups 4 --samples 4 --batch 8 --rate 3e-4 --no-checkpointing \
        --save-steps 2 --seed 1 "$@"
}

evaluate_model() {
    pd-gym eval --policy "hf:$out/$1/model" $episode_options $reply_options --samples 6 --seed 2 \
        --concurrency 32 --out "$out/eval/$1"
}

case "${2:-all}" in
sft) evaluate_model sft ;;
grpo) train_grpo --out "$out/grpo" && evaluate_model grpo ;;
shuffled) train_grpo --out "$out/shuffled" --shuffle-rewards && evaluate_model shuffled ;;
all)
    train_sft
    # The three arms are independent, so each gets a process.
    printf '%s\n' sft grpo shuffled | xargs -P 3 -n 1 ./run.sh "$out"
    python curves.py "$out"
    cd "$out/eval"
    pd-gym report shuffled grpo --out ../against-shuffled.html
    pd-gym report sft grpo shuffled --out ../against-sft.html
    ;;
esac
