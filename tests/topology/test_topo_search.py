"""`topo ring`, `pick` and `mesh`, against brute force where that is possible."""

import itertools
import math
import random

import pytest
from command import report, text
from topo_command import DOUBLE, both_ways, column, cube, listing, number, topo, topo_refusal

from workloads.topologies import jax_devices, smi_matrix, tpu_places


def random_graph(seed, size):
    draw = random.Random(seed)
    density, top = draw.choice([0.5, 0.8, 1]), draw.choice([3, 100])
    pairs = [pair for pair in itertools.permutations(range(size), 2) if draw.random() < density]
    strengths = {pair: draw.randint(1, top) for pair in pairs}
    if seed % 2:
        return strengths
    return {e: value for (a, b), value in strengths.items() if a < b for e in ((a, b), (b, a))}


def ring_score(strengths, order):
    links = [strengths.get(pair, 0) for pair in itertools.pairwise([*order, order[0]])]
    return min(links), sum(links)


def pick_score(strengths, chosen):
    links = [strengths.get(pair, 0) for pair in itertools.permutations(chosen, 2)]
    reached = {chosen[0]}
    for _ in chosen:
        reached |= {
            b for a in reached for b in chosen if (a, b) in strengths or (b, a) in strengths
        }
    return min(links), len(reached) == len(chosen), sum(links)


def numbers(rows):
    return [number(name) for name in column(rows, "device")]


def environment(result):
    return {row["name"]: row["value"] for row in result["environment"]}


@pytest.mark.parametrize("seed", range(42))
def test_ring_and_pick_equal_brute_force(seed):
    size = 2 + seed % 7
    strengths = random_graph(seed, size)
    graph = listing(size, strengths)
    best = max(ring_score(strengths, (0, *rest)) for rest in itertools.permutations(range(1, size)))
    if best[0] == 0:
        assert "no ring: " in topo_refusal("ring", graph)
    else:
        order = numbers(topo("ring", graph)["ring"])
        assert (sorted(order), ring_score(strengths, order)) == (list(range(size)), best)
    count = random.Random(seed).randint(2, size)
    sets = itertools.combinations(range(size), count)
    expected = max(sets, key=lambda chosen: pick_score(strengths, chosen))
    assert numbers(topo("pick", graph, "-n", count)["pick"]) == list(expected)


@pytest.mark.parametrize(("size", "one_way"), [(16, True), (17, False), (24, True), (72, False)])
def test_a_planted_ring_is_found(size, one_way):
    draw = random.Random(size)
    planted = draw.sample(range(size), size)
    ring = list(itertools.pairwise([*planted, planted[0]]))
    strengths = {pair: draw.randint(1, 9) for pair in itertools.permutations(range(size), 2)}
    strengths |= both_ways([draw.sample(range(size), 2) for _ in range(size // 2)], 50)
    strengths |= dict.fromkeys(ring, 50) if one_way else both_ways(ring, 50)
    result = topo("ring", listing(size, strengths))
    assert ring_score(strengths, numbers(result["ring"])) == (50, 50 * size)
    assert (result["score"][0]["exact"], "heuristic" in result.codes) == (True, size > 16)


@pytest.mark.parametrize("seed", range(6))
def test_the_heuristic_stays_within_its_bound_and_near_it(seed):
    strengths = random_graph(seed, 30)
    result = topo("ring", listing(30, strengths))
    order, score = numbers(result["ring"]), result["score"][0]
    assert sorted(order) == list(range(30))
    assert ring_score(strengths, order) == (score["weakest_strength"], score["total_strength"])
    assert 0.8 <= score["weakest_strength"] / score["weakest_bound"] <= 1
    assert 0.9 <= score["total_strength"] / score["total_bound"] <= 1


def test_no_ring_names_the_device():
    tail = both_ways([(0, 1), (1, 2), (2, 0), (2, 3)], 1)
    assert "into and on from /device:GPU:3" in topo_refusal("ring", listing(4, tail))
    hosts = "".join(
        listing(2, both_ways([(0, 1)], 1), f"/job:w/replica:0/task:{t}") for t in (0, 1)
    )
    assert "--host" in topo_refusal("ring", hosts)
    assert numbers(topo("ring", hosts, "--host", "task:1")["ring"]) == [0, 1]
    assert numbers(topo("ring", listing(1, {}))["ring"]) == [0]


def test_the_ring_of_a_dgx1_uses_double_links_only(corpus):
    path = corpus / "topology/smi-dgx1/topo.txt"
    result = report("topo", "ring", path)
    assert column(result["ring"], "position") == list(range(8))
    assert ring_score(both_ways(DOUBLE, 1), numbers(result["ring"])) == (1, 8)
    visible = ",".join(map(str, numbers(result["ring"])))
    ready = f"export CUDA_DEVICE_ORDER=PCI_BUS_ID\nexport CUDA_VISIBLE_DEVICES={visible}\n"
    assert ready in text("topo", "ring", path)


def test_pick():
    assert environment(topo("pick", cube(), "-n", 2))["CUDA_VISIBLE_DEVICES"] == "0,3"
    degraded = cube(both_ways([(0, 1)], "SYS"))
    assert numbers(topo("pick", degraded, "-n", 4)["pick"]) == [4, 5, 6, 7]
    assert "1 to 8" in topo_refusal("pick", cube(), "-n", 9)
    island = set(range(5, 64, 6))
    many = topo(
        "pick", smi_matrix(64, lambda *pair: "NV1" if set(pair) <= island else "SYS"), "-n", 10
    )
    assert (set(numbers(many["pick"])), "heuristic" in many.codes) == (island, True)


def test_a_process_own_gpu_numbers_are_put_in_pci_order():
    graph = listing(3, both_ways([(0, 1)], 1))
    for gpu, bus in enumerate(("83", "04", "05")):
        graph = graph.replace(
            f':{gpu}" ', f':{gpu}" physical_device_desc: "pci bus id: 0000:{bus}:00.0" '
        )
    result = topo("pick", graph, "-n", 2)
    assert environment(result)["CUDA_VISIBLE_DEVICES"] == "2,0"
    assert "device_numbering" in result.codes


def test_the_natural_order_of_2x2_chips_has_two_edges_of_two_hops():
    chips = jax_devices([(0, 0, 0, 0), (0, 1, 0, 0), (1, 0, 0, 0), (1, 1, 0, 0)])
    scored = topo("mesh", chips, "--shape", "x=4", "--order", "0,1,2,3")
    assert column(scored["edges"], "hops") == [1, 2, 1, 2]
    assert "2 of 4 edges" in scored.message("long_edges")
    found = topo("mesh", chips, "--shape", "x=4")
    assert (column(found["edges"], "hops"), "long_edges" in found.codes) == ([1] * 4, False)
    assert column(topo("mesh", chips, "--order", "TPU_0 TPU_3")["edges"], "hops") == [2, 2]


@pytest.mark.parametrize(
    ("size", "wraps", "sizes", "max_hops"),
    [
        ((4, 4, 4), True, (4, 16), [1, 1]),
        ((4, 4, 8), True, (4, 8, 4), [1, 1, 1]),
        ((4, 4, 8), True, (128,), [1]),
        ((4, 8, 12), True, (32, 1, 12), [1, 0, 1]),
        ((2, 4, 1), False, (4, 2), [3, 1]),
        ((4, 4, 1), False, (4, 4), [2, 1]),
        ((6, 6, 1), False, (36,), [1]),
        ((2, 2, 1, 2), False, (4, 2), [1, 0]),
        ((16, 16, 16), True, (256, 16), [1, 1]),
    ],
)
def test_meshes_on_tpu_slices(size, wraps, sizes, max_hops):
    places = tpu_places(*size)
    shape = ",".join(f"a{axis}={count}" for axis, count in enumerate(sizes))
    result = topo("mesh", jax_devices(places), "--shape", shape)
    order = column(result["mesh"], "id")
    assert sorted(order) == list(range(len(places)))

    def hops(a, b):
        apart = [abs(places[a][i] - places[b][i]) for i in range(3)]
        return sum(min(d, size[i] - d) if wraps else d for i, d in enumerate(apart))

    for axis, count in enumerate(sizes):
        stride = math.prod(sizes[axis + 1 :])
        after = (
            at + stride * (1 - count * (at // stride % count == count - 1))
            for at in range(len(order))
        )
        measured = [hops(order[at], order[to]) for at, to in enumerate(after)]
        assert (max(measured), sum(measured)) == (
            result["axes"][axis]["max_hops"],
            result["axes"][axis]["total_hops"],
        )
        assert max(measured) <= max_hops[axis]
        assert max(measured) == max_hops[axis] or axis == 0


def test_a_mesh_of_gpus_gives_the_last_axis_the_best_links():
    result = topo("mesh", cube(), "--shape", "data=4,model=2")
    types = {
        axis: {e["type"] for e in result["edges"] if e["axis"] == axis}
        for axis in ("data", "model")
    }
    assert types["model"] == {"NV2"}
    assert types["data"] <= {"NV1", "NV2"}
    assert environment(result)["CUDA_VISIBLE_DEVICES"] == ",".join(
        map(str, numbers(result["mesh"]))
    )
    scattered = smi_matrix(16, lambda a, b: "NV4" if a % 4 == b % 4 else "SYS")
    axes = topo("mesh", scattered, "--shape", "data=-1,model=4")["axes"]
    assert column(axes, "weakest_strength") == [80, 800]


def test_a_slice_with_a_gap_still_has_a_ring():
    places = [place for place in tpu_places(8, 8, 4) if place not in {(3, 3, 1, 0), (3, 4, 1, 0)}]
    result = topo("ring", jax_devices(places))
    assert column(result["ring"], "type") == ["ICI"] * 254
    assert "(3,3,1)" in result.message("missing_device")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--shape", "data=3,model=2"), "8 devices"),
        (("--shape", "a=2,a=4"), "different axes"),
        (("--shape", "data=0"), "such as"),
        (("--order", "0,1,9"), "'9'"),
        (("--order", "0,GPU0"), "twice"),
        ((), "--shape"),
    ],
)
def test_bad_shapes_and_orders(options, words):
    assert words in topo_refusal("mesh", cube(), *options)
