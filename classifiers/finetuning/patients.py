"""Which images must stay on one side of a split: whatever calibration would refuse to see apart."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, combinations

from scipy.cluster.hierarchy import DisjointSet

from classifiers.finetuning.examples import Example
from oodgate.data.rules import patient_key, tell_patients_apart
from oodgate.errors import DataError

Patient = list[Example]


def patients_apart(sets: Mapping[str, Sequence[Example]]) -> dict[str, list[Patient]]:
    """The patients of each set, in the order of its images. Refuses sets that overlap."""
    in_headers = _headers_differ(chain(*sets.values()))
    owners = {
        title: {key: example for example in examples for key in _keys(example, in_headers)}
        for title, examples in sets.items()
    }
    for (title, ours), (other, theirs) in combinations(owners.items(), 2):
        if shared := [key for key in theirs if key in ours]:
            first, second = (repr(str(each[shared[0]].sample.path)) for each in (ours, theirs))
            raise DataError(
                f"the {title} and {other} sets overlap: {first} and {second} are the same image, "
                "or of the same patient. Give each patient to one set, or put all in DATA and "
                "let it be split"
            )
    return {title: _joined(examples, in_headers) for title, examples in sets.items()}


def unidentified(examples: Sequence[Example]) -> int:
    in_headers = _headers_differ(examples)
    return sum(_keys(example, in_headers) == [example.digest] for example in examples)


def _headers_differ(examples: Iterable[Example]) -> bool:
    return tell_patients_apart(example.header_patient for example in examples)


def _joined(examples: Sequence[Example], in_headers: bool) -> list[Patient]:
    """Two ids that share an image are one patient."""
    links = DisjointSet()
    for example in examples:
        for key in _keys(example, in_headers):
            links.add(key)
            links.merge(example.digest, key)
    patients = defaultdict(list)
    for example in examples:
        patients[links[example.digest]].append(example)
    return list(patients.values())


def _keys(example: Example, in_headers: bool) -> list[Hashable]:
    ids = example.sample.group, example.header_patient if in_headers else None
    return [example.digest, *(patient_key(name) for name in ids if name)]
