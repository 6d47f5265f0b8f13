"""Finds each clip's landmarks in a folder of them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from merbench import InputError
from merbench.landmark_files import LANDMARK_SUFFIXES
from merbench.media.files import is_litter
from merbench.plugins.dataset.databases.tree import subject_number, subject_of
from merbench.tables import loose


class LandmarkFolder:
    """Files named SUBJECT/CLIP, SUBJECT_CLIP or CLIP, or folders of such a name with a file for each frame.

    Parameters
    ----------
    root : Path
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._folders: dict[str, list[Path]] = defaultdict(list)
        files = [file for file in sorted(root.rglob("*")) if file.suffix.lower() in LANDMARK_SUFFIXES]
        for file in files:
            # OpenFace writes NAME_of_details.txt beside NAME.csv.
            if not is_litter(file.name) and not file.stem.endswith("_of_details"):
                self._files[loose(file.stem)].append(file)
        for folder in dict.fromkeys(file.parent for file in files if file.parent != root):
            self._folders[loose(folder.name)].append(folder)

    def find(self, subject: str, names: Sequence[str]) -> Path:
        """The file or the folder of one clip.

        Parameters
        ----------
        subject : str
        names : list of str
            The clip's name, and then its recording's, after which OpenFace names its output.
        """
        for name in names:
            for by_name in (self._files, self._folders):
                found = self._of_subject(subject, loose(name), by_name)
                if len(found) > 1:
                    raise InputError(f"landmarks: {' and '.join(map(str, found))} both fit in {self._root}")
                if found:
                    return found[0]
        raise InputError(f"landmarks: there is no {subject}/{names[0]}.csv or .pts in {self._root}")

    def _of_subject(self, subject: str, name: str, by_name: dict[str, list[Path]]) -> list[Path]:
        """What lies in another subject's folder is never this clip's, though its name may be the same."""
        number = subject_number(subject)
        prefixed = dict.fromkeys(f"{start}_{name}" for start in (loose(subject), number, f"s{number}", f"sub{number}"))
        owners = {path: subject_of(list(path.parent.relative_to(self._root).parts)) for path in by_name.get(name, ())}
        own = [path for key in prefixed for path in by_name.get(key, ())]
        own += [path for path, owner in owners.items() if owner == number]
        return own or [path for path, owner in owners.items() if owner is None]
