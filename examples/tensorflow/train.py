"""Learns to tell a disc from the ring around it, with MultiWorkerMirroredStrategy.

The loop is written out because Keras 3's `fit` does not work under this strategy.
"""

import argparse
import hashlib
import os

import numpy as np
import tensorflow as tf

BATCH_SIZE = 64


def fingerprint(variables: list[tf.Variable]) -> str:
    return hashlib.sha256(b"".join(variable.numpy().tobytes() for variable in variables)).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--lr", type=float, default=0.5)
    args = parser.parse_args()

    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
    rank, replicas = int(os.environ["RANK"]), strategy.num_replicas_in_sync
    random = np.random.default_rng(rank)  # every worker gets the first one's weights, so only the batches differ
    with strategy.scope():
        shapes = (2, 32), (32,), (32, 1), (1,)
        weights = [tf.Variable(random.normal(size=shape, scale=0.5).astype("float32")) for shape in shapes]
    print(f"rank {rank} of {replicas} starts with weights {fingerprint(weights)}")

    def learn(points: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(tf.norm(points, axis=1, keepdims=True) < 1.2, tf.float32)
        with tf.GradientTape() as tape:
            logits = tf.nn.relu(points @ weights[0] + weights[1]) @ weights[2] + weights[3]
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        context = tf.distribute.get_replica_context()
        gradients = context.all_reduce("MEAN", tape.gradient(loss, weights))
        context.merge_call(descend, args=(gradients,))
        return loss

    def descend(strategy: tf.distribute.Strategy, gradients: list[tf.Tensor]) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign_sub(args.lr * strategy.experimental_local_results(gradient)[0])

    @tf.function
    def train_step(points: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(learn, args=(points,)), axis=None)

    for step in range(1, args.steps + 1):
        loss = train_step(random.normal(size=(BATCH_SIZE, 2)).astype("float32"))
        if rank == 0 and (step == 1 or step % max(args.steps // 10, 1) == 0):
            print(f"step {step} loss={float(loss):.4f}")

    print(f"rank {rank} of {replicas} ends with weights {fingerprint(weights)}")
    if rank == 0:
        np.savez(os.path.join(os.environ.get("TRAINSHED_OUTPUT_DIR", "."), "model.npz"), *(w.numpy() for w in weights))


if __name__ == "__main__":
    main()
