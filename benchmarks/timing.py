"""Timers for a server's routes and for function calls."""

import statistics
import time
import timeit
from collections import defaultdict

from benchmarks.formatting import format_row_name

REPEAT_COUNT = 3


class RouteTimer:
    """Records response times by route.

    `path_parameters` fills a route's template. The key for `{id}` is the path segment before it.
    """

    def __init__(self, server):
        self.server, self.client = server, server.admin
        self.path_parameters, self.routes = {"slug": "large"}, set()
        self._times = defaultdict(list)

    def time_request(self, route, description="", expected_status=None, **request):
        """Request `route`, a method and a path template. Fail on an unexpected error status."""
        method, template = route.split()
        collection = template.partition("/{id}")[0].rpartition("/")[2]
        path = template.format(id=self.path_parameters.get(collection), **self.path_parameters)
        response = self.client.request(method, path, timeout=300, **request)
        assert (
            response.status_code == expected_status if expected_status else not response.is_error
        ), (route, response.text)
        self.routes.add(route)
        self._times[format_row_name(route, description)].append(response.elapsed.total_seconds())
        return response

    def compute_medians(self):
        return {name: statistics.median(times) for name, times in self._times.items()}


def measure_cpu_seconds(function, repeat_count=3):
    """Return the minimum CPU time of `repeat_count` calls."""
    timer = timeit.Timer(function, setup="gc.enable()", timer=time.process_time)
    return min(timer.repeat(repeat_count, number=1))


def format_ms(seconds):
    return f"{1000 * seconds:,.0f} ms"
