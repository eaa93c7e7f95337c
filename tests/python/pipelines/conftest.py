import functools

import pytest
from pipeline_support import loaded


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Exports are really made, and the user's are left alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHKILN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
    loaded.cache_clear()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From the name of a model in tiny_diffusion, to its folder and diffusers' object."""
    import tiny_diffusion

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, tiny_diffusion.save(getattr(tiny_diffusion, name), folder)

    return make
