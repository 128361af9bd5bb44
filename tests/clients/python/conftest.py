import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytest.register_assert_rewrite("asking", "responding")

from asking import STYLES, connect  # noqa: E402
from fixture.stack import running_stack  # noqa: E402


@pytest.fixture(scope="session")
def stack():
    with running_stack() as running:
        yield running


@pytest.fixture
def client(stack):
    with connect(stack) as connected:
        yield connected


@pytest.fixture(params=["chat", "responses", "anthropic"])
def model(request):
    return f"{request.param}/scripted"


@pytest.fixture(params=STYLES, ids=lambda style: style.__name__)
def style(request):
    return request.param


@pytest.fixture
def ask(client, model, style):
    """Asks in each style of both served APIs, over each upstream dialect."""
    return functools.partial(style, client, model=model)


@pytest.fixture
def notes(stack):
    return Path(tempfile.mkdtemp(dir=stack.notes))


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit
