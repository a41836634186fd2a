"""Our page on the Dask dashboard. The client sends events, and the scheduler serves the last."""

import asyncio
import importlib
import json
import time
from contextlib import suppress
from importlib.resources import files
from typing import Any

from distributed import Scheduler
from tornado import web

PAGE = "specclust"
_TOPIC = "specclust"


def publish(client: Any, state: dict[str, Any]) -> None:
    # Browsers refuse NaN in JSON, so it becomes null.
    text = json.dumps(state, default=lambda value: value.tolist())
    event = json.loads(text, parse_constant=lambda _: None)
    scheduler = getattr(client.cluster, "scheduler", None)
    if isinstance(scheduler, Scheduler):  # in this process, which spares a round trip
        scheduler.loop.add_callback(scheduler.log_event, _TOPIC, event)
    else:
        client.log_event(_TOPIC, event)


def add_page(client: Any) -> None:
    """Serves the page from the client's scheduler, whoever started it."""
    client.run_on_scheduler(_add_page)


def link(base: str) -> str:
    """The page's address, given that of the dashboard's status page."""
    return base.removesuffix("status") + PAGE


def _add_page(dask_scheduler: Any) -> None:
    application = dask_scheduler.http_application
    if not application.settings.get(PAGE):
        application.settings[PAGE] = True
        routes = [  # under any prefix that the dashboard has
            (rf"(?:/.*)?/{PAGE}", _Page),
            (rf"(?:/.*)?/{PAGE}\.json", _State, {"scheduler": dask_scheduler}),
        ]
        application.add_handlers(".*", routes)
        _add_to_menu(application)


def _add_to_menu(application: Any) -> None:
    """Dask has no hook for its menu, so a change in Dask or Bokeh may cost us the entry."""
    for pages in application.applications:
        with suppress(AttributeError, LookupError):
            status_page = pages.applications["/status"].application.handlers[0]._func
            status_page.args[1]["pages"].append(PAGE)


class _Page(web.RequestHandler):
    def get(self) -> None:
        self.write(files(__package__).joinpath("dashboard.html").read_bytes())


class _SchedulerHandler(web.RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self.scheduler = scheduler


class _State(_SchedulerHandler):
    def get(self) -> None:
        events = self.scheduler.get_events(_TOPIC)
        if not events:
            return self.write({})
        sent, state = events[-1]
        self.write(state | {"age": time.time() - sent, "workers": len(self.scheduler.workers)})


def add_dask_pages_on_demand(scheduler: Any) -> None:
    """Dask's own pages need Bokeh, which is slow to import, so the first visitor starts them."""
    starter = web.Application([(r"/(?!favicon).*", _StartBokeh, {"scheduler": scheduler})])
    scheduler.http_application.add_application(starter)


class _StartBokeh(_SchedulerHandler):
    async def get(self) -> None:
        pages = await asyncio.to_thread(importlib.import_module, "distributed.dashboard.scheduler")
        application = self.scheduler.http_application
        if self.application in application.applications:
            application.applications.remove(self.application)
            pages.connect(application, self.scheduler.http_server, self.scheduler)
            _add_to_menu(application)
        self.redirect("/" + self.request.path.lstrip("/"))
