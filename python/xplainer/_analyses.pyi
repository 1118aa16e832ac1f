# Only types, for editors and checkers. An analysis has its method whether or not it is here.
import os
from collections.abc import Sequence
from typing import Literal, TypeAlias

from typing_extensions import Unpack

from xplainer._options import Filters, Grouping, Regex
from xplainer._results import Result

_Path: TypeAlias = str | os.PathLike[str]

class Analyses:
    def summary(self, *, scheduler: str | None = None, **filters: Unpack[Filters]) -> Result: ...
    def steps(
        self, by: Grouping = "scope", *, scheduler: str | None = None, **filters: Unpack[Filters]
    ) -> Result: ...
    def ops(
        self,
        by: Grouping = "op",
        *,
        scope: Regex | None = None,
        module: Regex | None = None,
        sort: Literal["self", "total", "mean", "count", "name"] = "self",
        **filters: Unpack[Filters],
    ) -> Result: ...
    def whatif(
        self,
        *,
        scale: str | Sequence[str] = (),
        no_stragglers: bool = False,
        overlap: bool = False,
        scheduler: str | None = None,
        **filters: Unpack[Filters],
    ) -> Result: ...
    def compiles(self, **filters: Unpack[Filters]) -> Result: ...
    def devices(self, **filters: Unpack[Filters]) -> Result: ...
    def idle(self, **filters: Unpack[Filters]) -> Result: ...
    def calls(self, **filters: Unpack[Filters]) -> Result: ...
    def collectives(
        self,
        *,
        topology: _Path | Sequence[_Path] = (),
        visible_devices: str | None = None,
        bandwidth: str | Sequence[str] = (),
        wrap: str | None = None,
        scheduler: str | None = None,
        **filters: Unpack[Filters],
    ) -> Result: ...
    def memory(self, **filters: Unpack[Filters]) -> Result: ...
    def roofline(
        self,
        *,
        peak_flops: float | None = None,
        peak_bandwidth: float | None = None,
        **filters: Unpack[Filters],
    ) -> Result: ...
    def hlo(
        self,
        *,
        module: str | None = None,
        instruction: str | None = None,
        text: bool = False,
        **filters: Unpack[Filters],
    ) -> Result: ...
    def events(self, *, list: bool = False, **filters: Unpack[Filters]) -> Result: ...
    def info(self, **filters: Unpack[Filters]) -> Result: ...
    def check(self, **filters: Unpack[Filters]) -> Result: ...
