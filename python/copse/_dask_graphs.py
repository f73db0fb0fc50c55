"""Dask's graphs as Copse's tasks. Dask is imported only when one is given."""

import operator
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from copse import _loading
from copse._errors import UsageError
from copse._futures import Future
from copse._pickling import TaskInput
from copse._progress import Progress
from copse._tasks import ARGUMENT_BYTES_MAX, Tasks
from copse._terms import NAMES, terms_of

if TYPE_CHECKING:
    from copse._client import Terms

Key = Any

ANNOTATIONS = ("priority", "retries", "resources")
# One task runs at most so many nodes, so that progress shows and a loss costs little.
CHAIN_NODES_MAX = 32

_DISK_SHUFFLE_KEYS = ("zpartd-", "partd-")
_SLIGHT_TYPES = (int, float, bool, type(None))


def flatten(keys: Any) -> Iterator[Key]:
    if isinstance(keys, list):
        for key in keys:
            yield from flatten(key)
    else:
        yield keys


def nest(keys: Any, values: Mapping[Key, Any]) -> Any:
    return tuple(nest(key, values) for key in keys) if isinstance(keys, list) else values[keys]


def read_nodes(graph: Any) -> dict[Key, Any]:
    from dask._task_spec import convert_legacy_graph

    if not isinstance(graph, Mapping):
        stand_ins = _stand_ins_for_disk_shuffles(graph)
        graph = {**graph.__dask_graph__(), **stand_ins} if stand_ins else graph.__dask_graph__()
    nodes: dict[Key, Any] = convert_legacy_graph(graph)
    return nodes


def _stand_ins_for_disk_shuffles(expression: Any) -> dict[Key, Any]:
    """Nodes that give the partitions of each frame's disk shuffle by a shuffle of tasks.

    Nothing then needs the nodes that use the disk. One that is missed here is refused by Plan.
    """
    from dask._task_spec import Alias

    shuffles = sys.modules.get("dask.dataframe.dask_expr._shuffle")
    if shuffles is None or not hasattr(type(expression), "walk"):
        return {}
    nodes: dict[Key, Any] = {}
    for on_disk in expression.walk():
        if isinstance(on_disk, shuffles.DiskShuffle):
            # The disk shuffle keeps the index, whatever it is asked.
            by_tasks = shuffles.TaskShuffle(*on_disk.operands).substitute_parameters(
                {"ignore_index": False}
            )
            nodes.update(by_tasks._layer())
            for key, source in zip(on_disk.__dask_keys__(), by_tasks.__dask_keys__(), strict=True):
                nodes[key] = Alias(key, source)
    return nodes


def futures_of(collection: Any) -> list[Future[Any]]:
    """The futures of a persisted collection's partitions, for `wait` and the like."""
    values = (getattr(node, "value", None) for node in read_nodes(collection).values())
    return [value for value in values if isinstance(value, Future)]


@dataclass(slots=True)
class Step:
    """A node that the wanted keys need. Aliases have the step of what they stand for."""

    key: Key
    node: Any
    inputs: dict[Key, "Step"] = field(default_factory=dict)
    consumers: int = 0  # that have yet to be submitted, counted once for each name they use
    pickers: int = 0  # those of them that only take one item of it
    is_wanted: bool = False
    is_planned: bool = False
    leads_on: bool = False  # a consumer needs nothing else
    value: Any = None  # what stands for it in its consumers' calls
    chain: list[Any] | None = None  # its call, if it is left for its consumer to carry on


def _picks_an_item(node: Any) -> bool:
    return getattr(node, "func", None) is operator.getitem and type(node.args[1]) in (int, tuple)


class Plan:
    """The steps in an order that finishes what it has begun, so that results are soon freed."""

    def __init__(self, nodes: dict[Key, Any], wanted: list[Key]) -> None:
        from dask._task_spec import Alias

        self._nodes, self._alias_type = nodes, Alias
        self._by_key: dict[Key, Step] = {}
        self.steps: list[Step] = []
        self.wanted = {key: self._step_of(key) for key in wanted}
        for step in self.wanted.values():
            step.is_wanted = True
            if not step.is_planned:
                self._visit(step)

    def _step_of(self, key: Key) -> Step:
        if key in self._by_key:
            return self._by_key[key]
        target = key
        for _ in range(len(self._nodes) + 1):
            if target not in self._nodes:
                raise KeyError(f"the graph lacks the key {target!r}")
            node = self._nodes[target]
            if type(node) is not self._alias_type:
                step = self._by_key[key] = self._by_key.setdefault(target, Step(target, node))
                return step
            target = node.target
        raise RuntimeError(f"Cycle detected in Dask: {key!r} is an alias of itself")

    def _visit(self, root: Step) -> None:
        path, on_path = [(root, iter(root.node.dependencies))], {id(root)}
        while path:
            step, keys = path[-1]
            for key in keys:
                source = step.inputs[key] = self._step_of(key)
                source.consumers += 1
                if id(source) in on_path:
                    raise RuntimeError(f"Cycle detected in Dask: {source.key!r} needs itself")
                if not source.is_planned:
                    path.append((source, iter(source.node.dependencies)))
                    on_path.add(id(source))
                    break
            else:
                path.pop()
                on_path.remove(id(step))
                self._add(step)

    def _add(self, step: Step) -> None:
        name = step.key[0] if isinstance(step.key, tuple) and step.key else step.key
        if isinstance(name, str) and name.startswith(_DISK_SHUFFLE_KEYS):
            raise UsageError(_loading.DISK_SHUFFLE_REFUSAL)
        if len(step.inputs) == 1:
            source = next(iter(step.inputs.values()))
            source.leads_on = True
            source.pickers += _picks_an_item(step.node)
        step.is_planned = True
        self.steps.append(step)


class Submission:
    """Submits a graph. Only wanted keys get futures, and other results go once they are used."""

    def __init__(self, tasks: Tasks, keywords: dict[str, Any], progress: Progress | None) -> None:
        from dask._task_spec import DataNode
        from dask.utils import key_split

        self._constant_type, self._name_of = DataNode, key_split
        self._tasks, self._pickler = tasks, tasks.pickler()
        self._options = {name: value for name, value in keywords.items() if name in NAMES}
        self._terms = terms_of(**self._options)
        self._annotated: dict[Key, Terms] = {}
        self._progress = progress
        self._held: set[int] = set()
        self.made: list[Future[Any]] = []  # as opposed to those that the graph had

    def submit(self, graph: Any, keys: Any) -> dict[Key, Future[Any]]:
        plan = Plan(read_nodes(graph), list(flatten(keys)))
        if hasattr(graph, "__dask_annotations__"):
            self._read_annotations(graph.__dask_annotations__())
        try:
            for step in plan.steps:
                self._submit_step(step)
            return {key: step.value for key, step in plan.wanted.items()}
        except BaseException:
            for future in self.made:
                future.cancel()
            for task in self._held:
                self._tasks.connection.session.release(task)
            raise

    def _read_annotations(self, annotations: Mapping[str, Mapping[Key, Any]]) -> None:
        options: dict[Key, dict[str, Any]] = {}
        for name in ANNOTATIONS:
            for key, value in annotations.get(name, {}).items():
                options.setdefault(key, dict(self._options))[name] = value
        self._annotated = {key: terms_of(**own) for key, own in options.items()}

    def _submit_step(self, step: Step) -> None:
        is_private = step.consumers == 1 and not step.is_wanted
        if type(step.node) is self._constant_type and self._place_constant(step, is_private):
            return
        chain = self._chain_of(step)
        is_annotated = step.key in self._annotated
        if is_private and step.leads_on and len(chain) <= CHAIN_NODES_MAX and not is_annotated:
            step.chain = chain
            return
        is_split = step.pickers == step.consumers > 1 and not step.is_wanted
        run = _loading.run_and_split if is_split else _loading.run_nodes
        name, call = self._name_of(step.key), (run, tuple(chain), dict[str, Any]())
        terms = self._annotated.get(step.key, self._terms)
        if step.is_wanted:
            step.value = self._tasks.submit(self._pickler, name, call, terms)
            self.made.append(step.value)
        else:
            step.value = TaskInput(
                self._tasks.send(self._pickler, name, call, terms, self._progress)
            )
            self._held.add(step.value.task)
            if self._progress is not None:
                self._progress.total += 1
        self._let_go_of_inputs(step)

    def _place_constant(self, step: Step, is_private: bool) -> bool:
        """Returns False if it needs a task, like any other node."""
        value = step.node.value
        rides_along = not step.is_wanted and (is_private or type(value) in _SLIGHT_TYPES)
        if rides_along or type(value) is Future:
            step.value = value
            return True
        from dask.sizeof import sizeof

        if sizeof(value) <= ARGUMENT_BYTES_MAX:
            return False
        try:
            step.value = self._tasks.upload(self._tasks.pack(value))
        except UsageError:
            return False  # It holds futures, or will be refused by the name of its task.
        return True

    def _chain_of(self, step: Step) -> list[Any]:
        """The arguments of run_nodes."""
        for source in step.inputs.values():
            if source.chain is not None:
                chain, source.chain = source.chain, None
                step.inputs = source.inputs
                return [*chain, step.node]
        return [{key: source.value for key, source in step.inputs.items()}, step.node]

    def _let_go_of_inputs(self, step: Step) -> None:
        for source in step.inputs.values():
            source.consumers -= 1
            if source.consumers > 0 or source.is_wanted:
                continue
            if type(source.value) is TaskInput:
                self._held.remove(source.value.task)
                self._tasks.connection.session.release(source.value.task)
            source.value = None
