import asyncio
import gc

from controlplane.dispatch.portable.berth import Dropped
from controlplane.dispatch.portable.polling import Bulk


def test_an_error_that_nobody_waits_for_any_more_is_not_logged(caplog):
    async def main():
        called, left = asyncio.Event(), asyncio.Event()

        async def call(keys):
            called.set()
            await left.wait()
            raise Dropped

        asker = asyncio.create_task(Bulk(call).ask("key"))
        await called.wait()
        asker.cancel()
        await asyncio.wait([asker])
        left.set()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(main())
    gc.collect()
    assert not caplog.records
