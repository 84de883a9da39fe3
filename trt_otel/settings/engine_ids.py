"""Lists of engine ids, such as "1,3-5"."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from trt_otel.settings.environment import SettingError

VARIABLE = "TRT_OTEL_FORCE_FALLBACK"

_BEYOND_ANY_ID = 1_000_000
_ITEM = re.compile(r"\s*([0-9]{1,100})\s*(?:-\s*([0-9]{1,100})\s*)?")


@dataclass(frozen=True)
class EngineIds:
    """Sorted, disjoint, inclusive ranges: a huge one costs no more than a small one."""

    ranges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "EngineIds":
        ranges = []
        for item in filter(str.strip, text.split(",")):
            match = _ITEM.fullmatch(item)
            if not match or int(match[1]) > int(match[2] or match[1]):
                raise SettingError(
                    f"{VARIABLE} is not valid at {item.strip()[:40]!r}: use engine ids and "
                    "rising ranges with commas between them, such as 1,3-5"
                )
            ranges.append((int(match[1]), int(match[2] or match[1])))
        return cls._merged(ranges)

    @classmethod
    def of(cls, ids: Iterable[int]) -> "EngineIds":
        return cls._merged((id, id) for id in ids)

    @classmethod
    def all_but(cls, ids: Iterable[int]) -> "EngineIds":
        kept = [-1, *sorted(set(ids)), _BEYOND_ANY_ID]
        return cls(tuple((a + 1, b - 1) for a, b in pairwise(kept) if b - a > 1))

    @classmethod
    def _merged(cls, ranges: Iterable[tuple[int, int]]) -> "EngineIds":
        merged: list[tuple[int, int]] = []
        for first, last in sorted(ranges):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
            else:
                merged.append((first, last))
        return cls(tuple(merged))

    def starting_at(self, id: int) -> "EngineIds":
        return EngineIds(tuple((max(first, id), last) for first, last in self.ranges if last >= id))

    def __contains__(self, id: int) -> bool:
        index = bisect_right(self.ranges, id, key=lambda span: span[0])
        return index > 0 and id <= self.ranges[index - 1][1]

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __str__(self) -> str:
        return ",".join(f"{a}" if a == b else f"{a}-{b}" for a, b in self.ranges)
