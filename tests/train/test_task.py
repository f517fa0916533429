from microgrift import Neuron, binary_cross_entropy, no_grad
from microgrift.train.task import TrainingTask


def test_training_task_selects_default_loss_from_last_op_under_no_grad():
    with no_grad():  # plots construct a task, and may be drawn in any grad mode
        task = TrainingTask(Neuron(1, "sigmoid", seed=0), [0, 1], ["no", "yes"], None, None, 2)
    assert task.loss is binary_cross_entropy
