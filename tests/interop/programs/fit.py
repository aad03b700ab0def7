from pathlib import Path

import numpy as np
import paddle
from common import floats, ids, seeded, show
from paddle import nn
from paddle.static import InputSpec


class Recorder(paddle.callbacks.Callback):
    def on_train_begin(self, logs=None):
        show("begin", self.params["epochs"], self.params["steps"], *self.params["metrics"])

    def on_train_batch_end(self, step, logs=None):
        show("step", step, *sorted(logs), logs["loss"], logs["acc_top1"], logs["batch_size"])

    def on_epoch_end(self, epoch, logs=None):
        show("epoch", epoch, self.model._optimizer.get_lr())

    def on_eval_end(self, logs=None):
        show("evaluated", *sorted(logs), logs["loss"], logs["acc_top2"])


def dataset(rows):
    return paddle.io.TensorDataset(
        [paddle.to_tensor(x) for x in (floats(rows, 6), ids(3, rows, 1))]
    )


network = seeded(nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3)))
model = paddle.Model(network, InputSpec([None, 6], name="x"), InputSpec([None, 1], "int64", "y"))
rate = paddle.optimizer.lr.StepDecay(0.05, step_size=2, gamma=0.5)
optimizer = paddle.optimizer.RMSProp(rate, parameters=model.parameters())
model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(topk=(1, 2)))
train, valid = dataset(20), dataset(10)
callbacks = [
    Recorder(),
    paddle.callbacks.LRScheduler(by_step=False, by_epoch=True),
    paddle.callbacks.EarlyStopping("loss", patience=1, verbose=0, min_delta=10),
]
model.fit(train, valid, 8, 5, save_dir="saved", shuffle=False, verbose=2, callbacks=callbacks)
show("files", *sorted(path.name for path in Path("saved").iterdir()))
result = model.evaluate(valid, batch_size=4, verbose=0)
show("result", *result, *result.values())
outputs = model.predict(valid, batch_size=4, verbose=0)
show("predicted", len(outputs), len(outputs[0]), outputs[0][-1])
show("stacked", model.predict(valid, 4, stack_outputs=True, verbose=0)[0].shape)
model.load("saved/0")
loss, accuracy = model.train_batch([floats(4, 6)], [ids(3, 4, 1)])
show("batch", loss, accuracy, model.predict_batch([np.ones((1, 6), "float32")]))
show("summary", *model.summary().values())
model.save("exported", training=False)
show("exported", paddle.jit.load("exported")(paddle.ones([2, 6])))
