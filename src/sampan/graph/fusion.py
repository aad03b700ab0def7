"""Gathering a graph's nodes into groups, each of which becomes one kernel."""

from dataclasses import dataclass, field

from sampan.core.op import Form
from sampan.core.size import same_shape
from sampan.graph.ir import Graph, Node
from sampan.ops.creation import Extent, Full

POINTWISE = (Form.ELEMENTWISE, Form.INDEXED)


@dataclass(eq=False)
class Group:
    """Pointwise nodes, and at most one `anchor` whose loops they are computed in.

    The group runs where its `root`, the last of them, stood.
    """

    root: Node
    anchor: Node | None
    members: list[Node] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)  # The members that are stored.

    @property
    def operands(self) -> list[Node]:
        """The values that are loaded from memory."""
        loaded = (x for node in self.members for x in node.inputs if not self.computes(x, node))
        return list(dict.fromkeys(loaded))

    def computes(self, node: Node, reader: Node) -> bool:
        return _can_inline(reader) and node in self.members


def fuse(graph: Graph, most_operands: int | None = None) -> list[Group]:
    """Working backwards, each node joins the first group that reads it, if that is legal."""
    after_product: set[Node] = set()
    for node in graph.nodes:
        chained = node.op.form is Form.ELEMENTWISE and any(
            x in after_product and _stays_elementwise(x, graph) for x in node.inputs
        )
        if chained or node.op.form is Form.EPILOGUE:
            after_product.add(node)

    updated = set(graph.updates.values())
    group_of: dict[Node, Group] = {}
    groups: list[Group] = []
    for node in graph.nodes[::-1]:
        readers = [user for user in graph.users[node] if user is not None]
        if isinstance(node.op, Full | Extent):  # Cheaper to repeat than to load.
            inlined = [user for user in readers if _can_inline(user)]
            for host in {group_of[user] for user in inlined}:
                host.members.append(node)
            if len(inlined) == len(graph.users[node]):
                continue
            readers = []
        group = min((group_of[user] for user in readers), key=_position, default=None)
        inside = [user for user in readers if group_of[user] is group]
        stored = len(inside) < len(graph.users[node])
        if group and most_operands and _tensors_with(node, group) > most_operands:
            group = None
        if group is None or not _joins(node, group, inside, stored, after_product, updated):
            has_loops = node.op.form not in POINTWISE
            groups.append(group := Group(node, node if has_loops else None))
            stored = True
        elif node.op.form is Form.EPILOGUE:
            group.anchor = node
        group_of[node] = group
        group.members.append(node)
        if stored:
            group.results.append(node)

    for group in groups:
        group.members.reverse()
    return [group for group in groups[::-1] if group.root.op.form is not Form.VIEW]


def _stays_elementwise(node: Node, graph: Graph) -> bool:
    """Whether all its readers could follow it in one loop, as both of x * relu6(x + 3) do."""
    return all(
        user and user.op.form is Form.ELEMENTWISE and same_shape(user.shape, node.shape)
        for user in graph.users[node]
    )


def _tensors_with(node: Node, group: Group) -> int:
    """The most that the group would load and store, if the node joined it."""
    return len({*group.operands, *node.inputs}) + len(group.results)


def _position(group: Group) -> int:
    return group.root.serial


def _can_inline(reader: Node) -> bool:
    return reader.op.form in (Form.ELEMENTWISE, Form.PROLOGUE)


def _joins(
    node: Node,
    group: Group,
    readers: list[Node],
    stored: bool,
    after_product: set[Node],
    updated: set[Node],
) -> bool:
    for reader in readers:
        # A node that is broadcast would be computed again for each element that it is spread over.
        spread = reader.op.form is Form.ELEMENTWISE and not same_shape(reader.shape, node.shape)
        if spread or not _can_inline(reader):
            return False
    if node.op.form is Form.EPILOGUE:
        # Updates of state wait for the step's end, and would keep the operands alive till then.
        return group.anchor is None and updated.isdisjoint(group.members)
    if node.op.form not in POINTWISE:
        return False
    if group.root.op.form is Form.PROLOGUE:
        # Row kernels read their input several times, and a product's epilogue computes it once.
        return not stored and node not in after_product
    # A chain that starts at a product stays with it if this group already has its own.
    return node not in after_product or group.anchor is None
