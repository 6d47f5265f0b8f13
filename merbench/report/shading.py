"""How the picture of a confusion matrix is shaded."""

MAX_LABELLED_CLASSES = 20


def shade(share: float) -> tuple[int, ...]:
    """Return a colour as red, green and blue.

    Parameters
    ----------
    share : float
        From 0, which is almost white, to 1, which is dark blue.
    """
    return tuple(
        round(light + share * (dark - light)) for light, dark in zip((247, 251, 255), (8, 60, 130), strict=True)
    )
