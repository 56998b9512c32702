import random

from npumigrate.semantics.reachability import Reachability


def test_random_graphs_agree_with_a_plain_search_and_each_node_is_expanded_once():
    generator = random.Random(0)
    for _ in range(200):
        graph = {node: generator.sample(range(12), generator.randrange(3)) for node in range(12)}
        expanded = []

        def expand(node, graph=graph, expanded=expanded):
            expanded.append(node)
            return [node], graph[node]

        reachability = Reachability(expand)
        for start in graph:
            reached = [start]
            for node in reached:
                reached += [other for other in graph[node] if other not in reached]
            assert reachability.facts_from(start) == set(reached)
        assert sorted(expanded) == list(graph)


def test_depth_is_not_limited():
    def expand(node):
        return (["end"], []) if node == 5000 else ([], [node + 1])

    assert Reachability(expand).facts_from(0) == {"end"}
