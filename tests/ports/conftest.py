from tests.providers.conftest import bare_environment, client, scripted  # noqa: F401
from tests.targets.conftest import bench, server  # noqa: F401
