"""labcue watch"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

import typer

from labcue.cds.catalog import Catalog, current_catalog
from labcue.cds.settings import Settings, load_settings
from labcue.cds.settings.types import is_loopback
from labcue.cli.commands import serving
from labcue.cli.commands.options import Config, clock
from labcue.errors import FetchError, LabcueError, SettingsError

T = TypeVar("T")

DEFAULT_PORT = 8081
PROGRESS_SECONDS = 5


def watch(
    once: Annotated[bool, typer.Option("--once", help="Poll once, assess, deliver, and exit.")] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Sweep the group now, and exit.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Of the worklist. Default: 8081, or a free one.")
    ] = None,
    config: Config = None,
) -> None:
    """Watch the lab feed for sepsis, kidney injury and critical results, and sweep a group every night."""
    from labcue.cds.listening import listen

    settings = load_settings(config)
    serving.start_log(settings.log)
    if once or sweep:
        if problems := asyncio.run(_run_now(settings, poll=once, sweep=sweep)):
            raise FetchError("; ".join(problems))
        return
    host, port = settings.server.host, settings.watch.port if port is None else port
    if not (is_loopback(host) or settings.trust or settings.pages.oidc):
        raise SettingsError(f"refusing to listen on {host!r}: without [pages.oidc], only loopback is allowed")
    try:
        listener = listen(host, DEFAULT_PORT if port is None else port)
    except LabcueError:
        if port is not None:
            raise
        listener = listen(host, 0)
    with listener:
        serving.run(settings, Catalog(settings), listener, watches=True)


async def _run_now(settings: Settings, *, poll: bool, sweep: bool) -> list[str]:
    from labcue.cds.source import site_client
    from labcue.cds.watch.watcher import Watcher

    problems = []
    async with site_client(settings) as http:
        watcher = Watcher(
            settings, current_catalog(settings), http, clock, settings.pages.url or settings.server.public_url
        )
        serving.settle_garbage_collector()
        try:
            if sweep and not watcher.sweep.group:
                raise SettingsError("--sweep needs sweep.patients or sweep.patients_file")
            if poll:
                problems += await _with_progress(watcher.once(), lambda: f"{watcher.queue.read} charts read")
            if sweep:
                job = watcher.sweep
                failed = await _with_progress(job.run(anew=True), lambda: f"{job.done} of {job.total} patients swept")
                problems += [f"charts that the sweep could not read: {failed}"] if failed else []
        finally:
            watcher.store.close()
    return problems


async def _with_progress(work: Awaitable[T], progress: Callable[[], str]) -> T:
    task = asyncio.ensure_future(work)
    while not task.done():
        await asyncio.wait([task], timeout=PROGRESS_SECONDS)
        serving.log.info(progress())
    return task.result()
