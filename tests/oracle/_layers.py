"""The zoo's models that paddle.vision does not provide."""

import paddle
from paddle import nn


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(16, 32)
        self.transformer = nn.Transformer(
            d_model=32, nhead=4, num_encoder_layers=2, num_decoder_layers=2, dim_feedforward=64
        )
        self.head = nn.Linear(32, 10)

    def forward(self, source, target):
        return self.head(self.transformer(self.embed(source), self.embed(target)))


class SequenceClassifier(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(16, 24)
        self.lstm = nn.LSTM(24, 32, num_layers=2)
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        states, _ = self.lstm(self.embed(x))
        return self.head(states.mean(axis=1))


class Refiner(nn.Layer):
    """Refines a state until a budget that depends on the data is spent, then takes one of two branches."""

    def __init__(self):
        super().__init__()
        self.before = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh())
        self.step = nn.Linear(32, 32)
        self.high = nn.Linear(32, 32)
        self.low = nn.Linear(32, 32)
        self.after = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10))

    def forward(self, x):
        state = self.before(x)
        spent = paddle.zeros([1])
        while spent < 3:
            state = paddle.tanh(self.step(state) + state)
            spent = spent + state.abs().mean() + 0.25
        state = self.high(state) if state.mean() > 0 else self.low(state)
        return self.after(state)
