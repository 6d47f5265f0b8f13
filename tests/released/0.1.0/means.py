import numpy as np

from merbench import Method, hookimpl


class Means:
    def fit(self, X, y):
        self.means = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])

    def predict_scores(self, X):
        return -np.linalg.norm(X[:, None] - self.means, axis=2)

    def predict(self, X):
        return self.predict_scores(X).argmax(axis=1)

    def state(self):
        return {"means": self.means}

    def load_state(self, state):
        self.means = state["means"]


@hookimpl
def merbench_classifiers():
    return [Method("means", Means)]
