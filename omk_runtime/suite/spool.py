"""Sealed samples, kept on disk so that memory does not grow with their text."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from omk_runtime.errors import InputError
from omk_runtime.plan.samples import Sample

_encode = msgspec.json.Encoder().encode  # unsorted: a target sees data in the order that it was written
_decode = msgspec.json.Decoder(Sample).decode


def samples_digest(fingerprints: Iterable[str]) -> str:
    """`Plan.samples`, from the fingerprint of each sample in the design's order."""
    total = hashlib.sha256()
    for one in fingerprints:
        total.update(one.encode())
    return "sha256:" + total.hexdigest()


class ByteSpool(Mapping[str, bytes]):
    """Bytes by name, in the order of adding. The file has no name, so nothing is left after a kill."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._index: dict[str, int] = {}
        self._ends = [0]

    def add(self, name: str, value: bytes) -> None:
        data = memoryview(value)
        self._index[name] = len(self._index)
        self._ends.append(self._ends[-1] + len(data))
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise InputError(
                f"cannot keep the samples in {tempfile.gettempdir()}: {error.strerror}",
                "free some space there, or set TMPDIR to a folder that has room",
            ) from error

    def close(self) -> None:
        self._file.close()

    def __getitem__(self, name: str) -> bytes:
        """Any thread may call this."""
        index = self._index[name]
        start, end = self._ends[index : index + 2]
        return os.pread(self._file.fileno(), end - start, start)

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)


class Spool(Mapping[str, Sample]):
    """Samples by id, in the dataset's order, and their attachments by digest."""

    def __init__(self) -> None:
        self._encoded, self.attachments = ByteSpool(), ByteSpool()

    def add(self, sample: Sample) -> None:
        self._encoded.add(sample.id, _encode(sample))

    def encoded(self, sample_id: str) -> bytes:
        """The sample as JSON. Any thread may call this."""
        return self._encoded[sample_id]

    def close(self) -> None:
        self._encoded.close()
        self.attachments.close()

    def __getitem__(self, sample_id: str) -> Sample:
        return _decode(self._encoded[sample_id])

    def __contains__(self, sample_id: object) -> bool:
        return sample_id in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)
