import pytest
from yarl import URL

from threadcrew.config.sections import Publish
from threadcrew.forge.api import Pulls


@pytest.mark.parametrize(
    ("url", "forge", "pulls"),
    [
        ("https://github.com/acme/shop.git", None, "https://api.github.com/repos/acme/shop/pulls"),
        ("https://git.example.com/acme/shop", "github", "https://git.example.com/api/v3/repos/acme/shop/pulls"),
        (
            "https://example.com:3000/git/acme/shop.git/",
            None,
            "https://example.com:3000/git/api/v1/repos/acme/shop/pulls",
        ),
    ],
)
def test_the_api_is_found_from_the_clone_url(url, forge, pulls):
    assert str(Pulls(URL(url), Publish(token="t", forge=forge)).url) == pulls
