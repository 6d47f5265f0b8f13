"""Every merbench command imports this module, so it names its target as text and imports nothing heavy."""

from merbench import Method, hookimpl


@hookimpl
def merbench_flow_estimators() -> list[Method]:
    return [
        Method(
            "ilk",
            "merbench_ilk.estimator:IterativeLucasKanade",
            "Iterative Lucas-Kanade, from scikit-image",
            reference="Le Besnerais and Champagnat 2005, Dense optical flow by iterative local window registration",
            fidelity="specified",
        )
    ]
