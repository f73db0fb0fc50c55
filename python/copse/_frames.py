"""The frames that a job reads, by where their partitions come from."""

import dataclasses
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from copse import _dask_graphs, _tables, _terms, _wire
from copse._errors import Error, UsageError
from copse._futures import Future
from copse._tables import Blocks, Layout, is_instance
from copse._tasks import Tasks

URL_PREFIX = "frame://"
# Dask's tuning joins the partitions of a narrow column, which must stay those of its features.
KEEPING_PARTITIONS = {"optimization.tune.active": False}


@dataclasses.dataclass
class Table:
    """Data as a user gave it: features, and what was given apart from them."""

    blocks: list[Any]
    layout: Layout


def is_dask_frame(value: Any) -> bool:
    return is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_dask_array(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array")


def is_dask(value: Any) -> bool:
    return is_dask_frame(value) or is_dask_array(value)


def as_futures(value: Any) -> list[Future[Any]] | None:
    items = list(value) if isinstance(value, list | tuple) else [value]
    return items if items and all(isinstance(item, Future) for item in items) else None


def blocks_by_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class Frame:
    """This one has no partitions, and is there for a job to fill."""

    is_sent = False

    def __init__(
        self, count: int = 0, layout: Layout | None = None, held: Sequence[Any] = ()
    ) -> None:
        self.name = os.urandom(12).hex()
        self.url = URL_PREFIX + self.name
        self.count, self.layout = count, layout or Layout()
        self.error: BaseException | None = None  # with which a partition has failed
        self._held = list(held)
        self._references: list[Callable[[], Any]] = [weakref.ref(item) for item in held]

    def let_go(self) -> None:
        """From now on, partitions can be had again only while the user keeps what they are of."""
        self._held = []

    def recall(self) -> list[Any]:
        held = [reference() for reference in self._references]
        if any(item is None for item in held):
            raise Error(
                f"{self.layout.name} has to be read again, but the program no longer has it: "
                "load it anew"
            )
        return held

    def name_partition(self, index: int) -> str:
        return f"partition {index} of {self.layout.name}"

    def make(self, tasks: Tasks, indices: list[int]) -> Iterator[Future[Any]]:
        """Futures of those partitions, in the form that a job takes over."""
        raise NotImplementedError


class LocalFrame(Frame):
    is_sent = True

    def __init__(self, table: Table) -> None:
        features, *extras = table.blocks
        if any(is_dask(extra) or as_futures(extra) for extra in extras):
            raise UsageError(
                f"{table.layout.name} is local, so its labels and the like must be too"
            )
        blocks = [_tables.as_features(features), *map(_tables.as_extra, extras)]
        for (keyword, _), block in zip(table.layout.extras, blocks[1:], strict=True):
            if len(block) != (rows := blocks[0].shape[0]):
                name = table.layout.name
                raise UsageError(f"{name} has {rows:,} rows, and its {keyword} {len(block):,}")
        self._ranges = _tables.cut(blocks[0])
        super().__init__(len(self._ranges), table.layout, blocks)

    def make(self, tasks: Tasks, indices: list[int]) -> Iterator[Future[Any]]:
        for index in indices:
            yield tasks.upload(_tables.encode_rows(self.layout, self.recall(), self._ranges[index]))


class FutureFrame(Frame):
    def __init__(self, table: Table) -> None:
        lists = [as_futures(block) or [] for block in table.blocks]
        if len({len(futures) for futures in lists}) > 1:
            raise UsageError(
                f"{table.layout.name} is {len(lists[0])} futures, so its labels and the like must "
                "be as many, or name its columns"
            )
        super().__init__(len(lists[0]), table.layout, [f for futures in lists for f in futures])

    def make(self, tasks: Tasks, indices: list[int]) -> Iterator[Future[Any]]:
        futures, pickler = self.recall(), tasks.pickler()
        for index in indices:
            arguments = (self.layout, self.name_partition(index), 0, *futures[index :: self.count])
            yield tasks.submit(pickler, "frame", (_tables.encode, arguments, {}), _terms.DEFAULT)


class Graph:
    """The nodes of all of a job's Dask collections, so that what they share is computed once."""

    def __init__(self, collections: list[Any]) -> None:
        import dask.config
        from dask.base import collections_to_expr

        self.nodes: dict[Any, Any] = {}
        self._keys: dict[int, list[Any]] = {}
        with dask.config.set(KEEPING_PARTITIONS):
            for is_sort in (is_dask_frame, is_dask_array):
                if alike := list(filter(is_sort, collections)):
                    expression = collections_to_expr(alike).optimize()
                    self.nodes.update(_dask_graphs.read_nodes(expression))
                    for collection, keys in zip(alike, expression.__dask_keys__(), strict=True):
                        self._keys[id(collection)] = list(_dask_graphs.flatten(keys))

    def keys_of(self, collection: Any) -> list[Any]:
        return self._keys[id(collection)]

    def holds_data(self) -> bool:
        """As those of `persist` and `from_pandas` do, unlike a recipe such as `read_parquet`."""
        from dask._task_spec import DataNode

        return any(isinstance(node, DataNode) for node in self.nodes.values())


class DaskFrame(Frame):
    def __init__(self, table: Table, collections: list[Any], graph: Graph) -> None:
        self.graph: Graph | None = graph
        self._keys = [graph.keys_of(collection) for collection in collections]
        super().__init__(len(self._keys[0]), table.layout, table.blocks)
        check_partitions(table.layout, [len(keys) for keys in self._keys])

    def let_go(self) -> None:
        if self.graph is not None and self.graph.holds_data():
            self.graph = None
            super().let_go()

    def add_nodes(self, nodes: dict[Any, Any], wants: list[_wire.Want]) -> list[Any]:
        """Gives a key for each want, since a job takes the result away."""
        from dask._task_spec import Task, TaskRef

        if self.graph is None:
            collections = align(Table(self.recall(), self.layout))
            graph = Graph(collections)
            self._keys = [graph.keys_of(collection) for collection in collections]
        else:
            graph = self.graph
        nodes.update(graph.nodes)
        wanted = [(f"frame-0{self.name}", want["ticket"]) for want in wants]
        for key, want in zip(wanted, wants, strict=True):
            blocks = [TaskRef(keys[want["index"]]) for keys in self._keys]
            name = self.name_partition(want["index"])
            nodes[key] = Task(key, _tables.encode, self.layout, name, 0, *blocks)
        return wanted


def check_partitions(layout: Layout, counts: list[int]) -> None:
    for (keyword, _), count in zip(layout.extras, counts[1:], strict=False):
        if count != counts[0]:
            raise UsageError(
                f"{layout.name} has {counts[0]} partitions, and its {keyword} {count}: "
                "they must have the same"
            )


def pack_blocks(*blocks: Any) -> Blocks:
    return Blocks(blocks)


def align(table: Table) -> list[Any]:
    """Collections whose partitions of one number are the blocks of one partition."""
    if not all(map(is_dask, table.blocks)):
        raise UsageError(f"{table.layout.name} is Dask's, so its labels and the like must be too")
    features, *extras = (blocks_by_rows(b) if is_dask_array(b) else b for b in table.blocks)
    if is_dask_array(features) and features.shape[0] >= 0:  # It is NaN if it is not known.
        extras = [
            extra.rechunk({0: features.chunks[0]})
            if is_dask_array(extra) and extra.shape[0] == features.shape[0]
            else extra
            for extra in extras
        ]
    if not extras or not all(map(is_dask_frame, table.blocks)):
        return [features, *extras]
    check_partitions(table.layout, [block.npartitions for block in table.blocks])
    # Dask then makes one task of reading a partition and taking it apart.
    return [
        features.map_partitions(pack_blocks, *extras, meta=features._meta, enforce_metadata=False)
    ]


def make_frames(tables: list[Table]) -> list[Frame]:
    aligned = {id(table): align(table) for table in tables if is_dask(table.blocks[0])}
    graph = Graph([c for group in aligned.values() for c in group]) if aligned else None

    def make_frame(table: Table) -> Frame:
        if graph is not None and id(table) in aligned:
            return DaskFrame(table, aligned[id(table)], graph)
        return FutureFrame(table) if as_futures(table.blocks[0]) else LocalFrame(table)

    return list(map(make_frame, tables))
