"""The bundled app that keeps its data in PostgreSQL: resets, edits, checkpoints and the clock."""

import json

import pytest

from pd_gym.runtime.install.installer import APP_START_TIMESTAMP, install_app
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.spec import catalog
from tests.engine_support import open_pooled_session, run_coroutine

pytestmark = pytest.mark.integration

QUERY_SCRIPT = """
import json, psycopg, sys
with psycopg.connect("host=127.0.0.1 dbname=template1") as db:
    print(json.dumps(db.execute(sys.argv[1]).fetchone()[0]))
"""
INSERT_SQL = "INSERT INTO helpdesk_presetreply (name, body) VALUES ('a', 'b') RETURNING id"
COUNT_SQL = "SELECT count(*) FROM helpdesk_presetreply"
NOW_SQL = "SELECT extract(epoch FROM now())::float8"


@pytest.fixture(scope="module")
def helpdesk():
    return install_app(catalog.get_app("django-helpdesk"))


async def get_command_output(session, *argv):
    result = await session.instance.sandbox.run_command(argv, session.instance.env, 60)
    assert result.exit_status == 0, result.output
    return result.output


async def run_query(session, query):
    return json.loads(await get_command_output(session, "python", "-c", QUERY_SCRIPT, query))


def test_edit_keeps_database_server_and_reset_removes_it(helpdesk):
    async def run_scenario():
        async with open_pooled_session(helpdesk) as session:
            await session.start_app(helpdesk.source)
            start_time_sql = "SELECT pg_postmaster_start_time()::text"
            seed_row_count, server_start_time = (
                await run_query(session, COUNT_SQL),
                await run_query(session, start_time_sql),
            )
            segments = await get_command_output(session, "wc", "-l", "/proc/sysvipc/shm")
            await run_query(session, INSERT_SQL)
            await session.instance.invalidate_paths(["helpdesk/models.py"])
            assert not session.instance.is_running
            await session.instance.start_services()
            assert (
                await run_query(session, COUNT_SQL),
                await run_query(session, start_time_sql),
            ) == (seed_row_count + 1, server_start_time)

            await session.instance.reset_state()
            assert "postgres" not in await get_command_output(
                session, "sh", "-c", "cat /proc/[0-9]*/comm"
            )
            await session.instance.start_services()
            assert await run_query(session, COUNT_SQL) == seed_row_count
            assert await get_command_output(session, "wc", "-l", "/proc/sysvipc/shm") == segments

    run_coroutine(run_scenario())


def test_checkpoint_restores_rows_sequence_and_clock(helpdesk):
    async def run_scenario():
        async with open_pooled_session(helpdesk) as session:
            await session.start_app(
                helpdesk.source, DeterminismConfig(start_time=APP_START_TIMESTAMP + 86400)
            )
            last_id = await run_query(session, INSERT_SQL)
            row_count, checkpoint_time = (
                await run_query(session, COUNT_SQL),
                await run_query(session, NOW_SQL),
            )
            assert APP_START_TIMESTAMP + 86400 < checkpoint_time < APP_START_TIMESTAMP + 2 * 86400
            checkpoint = await session.create_checkpoint()
            await session.start_app(helpdesk.source, DeterminismConfig())
            assert await run_query(session, NOW_SQL) < checkpoint_time
            assert await session.restore_checkpoint(checkpoint) == checkpoint.phrases
            assert await run_query(session, COUNT_SQL) == row_count
            assert await run_query(session, INSERT_SQL) == last_id + 1
            assert await run_query(session, NOW_SQL) > checkpoint_time

    run_coroutine(run_scenario())
