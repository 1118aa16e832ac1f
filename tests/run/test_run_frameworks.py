"""`xplainer run` on real TensorFlow and PyTorch scripts."""

from command import report

from scripts import profiled, timed_steps


def test_keras_is_captured_and_its_layers_are_named(tmp_path):
    fit = """
        import keras, numpy as np
        layers = [keras.Input((32,)), keras.layers.Dense(64, name="hidden"), keras.layers.Dense(1)]
        model = keras.Sequential(layers)
        model.compile("sgd", "mse")
        data = np.ones((80, 32)), np.ones((80, 1))
        # Validation has as many batches again, which are not steps.
        model.fit(*data, validation_data=data, batch_size=8, epochs=3, verbose=0)
    """
    summary = profiled(tmp_path, fit)
    assert any(row["name"].endswith("/hidden") for row in summary["scopes"])
    assert timed_steps(report("steps", tmp_path / "logs")) == list(range(2, 12))


def test_eager_tensorflow_steps_by_its_gradients(tmp_path):
    eager = """
        import time
        import tensorflow as tf

        def load_batch():
            time.sleep(0.02)
            return tf.ones((64, 64))

        weights = tf.Variable(tf.ones((64, 64)))
        for _ in range(9):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(load_batch() @ weights)
            weights.assign_sub(tape.gradient(loss, weights))
    """
    assert "each gradient" in profiled(tmp_path, eager).message("captured")
    assert "train.py:5 load_batch" in {
        row["name"] for row in report("idle", tmp_path / "logs")["idle"]
    }
