"""In the longest lineages of the first-party apps, each parent is a true prerequisite."""

import itertools

import pytest

from pd_gym.replay.executor import replay_trace
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from tests.engine_support import create_recorder, open_pooled_session, run_coroutine


@pytest.mark.integration
@pytest.mark.slow
@pytest.mark.parametrize(("name", "length"), [("kanban", 10), ("teamchat", 8)])
def test_each_trace_of_the_longest_chain_fails_without_its_parent(name, length):
    app = catalog.get_app(name)
    chain = max(map(app.get_lineage, app.traces), key=len)
    recorder = create_recorder(install_app(app))

    async def find_unnecessary_parents():
        parent_names = []
        async with open_pooled_session(recorder.installed_app) as session:
            navigator = recorder.create_reference_navigator(session, 0)
            for parent, child in itertools.pairwise(chain):
                assert not await navigator.navigate_to_trace(parent.parent)
                await navigator.save_checkpoint()
                navigator.invalidate_position()
                if not await replay_trace(session, child, recorder.get_route_inputs(child, 0), 0):
                    parent_names.append(parent.name)
        return parent_names

    assert len(chain) >= length
    assert run_coroutine(find_unnecessary_parents()) == []
