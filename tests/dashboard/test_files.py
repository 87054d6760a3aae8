import re

import pytest

from tests.servers import serve_in_thread


@pytest.fixture
def server():
    with serve_in_thread({"rate_hz": 10, "sensors": {"heat": [0, 1]}}) as server:
        yield server


def test_the_page_takes_everything_from_this_server_and_allows_nothing_else(server):
    page = server.http.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'self';" in policy
    assert "frame-ancestors 'none'" in policy
    links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert "static/plotly.min.js" in links
    assert {server.http.get(f"/{link}").status_code for link in links} == {200}


def test_an_unchanged_file_is_not_sent_again(server):
    tag = server.http.get("/static/plotly.min.js").headers["etag"]
    again = server.http.get("/static/plotly.min.js", headers={"If-None-Match": tag})
    assert again.status_code == 304


@pytest.mark.parametrize("name", ["absent.js", "..%2F__init__.py", "%2E%2E", "%00", "x" * 300])
def test_nothing_but_the_pages_own_files_is_served(server, name):
    assert server.http.get(f"/static/{name}").status_code == 404
