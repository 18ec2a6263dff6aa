"""`ui`: show the tracked runs in a browser."""

from typing import TYPE_CHECKING, Annotated, Any

from pgcl_dist.errors import PGCLError
from pgcl_dist.options import Argument, Option, command

if TYPE_CHECKING:
    from pgcl_dist.tracking.viewer import Viewer


@command(serves=True)
def ui(
    *sources: Annotated[
        Any, Argument("Settings, of which only `tracking` is read.", "[CONFIG.yaml] [KEY=VALUE]...")
    ],
    port: Annotated[
        int, Option("The port to listen on, on this machine only. 0 takes any free port.", "N")
    ] = 5000,
    browser: Annotated[bool, Option("Open the page in a browser.")] = True,
    **settings: Any,
) -> "Viewer":
    """Show the logged runs in a browser, with the MLflow UI.

    Returns:
        A `Viewer`, whose `page` is the address to open. The server runs until you call `stop()`, or
        until the end of a `with` block.

    Example:
        >>> with ui("tracking.uri=sqlite:///mlflow.db", port=5001, browser=False) as viewer:
        ...     print(viewer.page)
    """
    import webbrowser

    from pgcl_dist.config import load_config
    from pgcl_dist.tracking.viewer import start_viewer

    if not 0 <= port <= 65535:
        raise PGCLError(f"--port is from 0 to 65535, not {port}.")
    viewer = start_viewer(load_config(*sources, **settings).tracking, port)
    if browser:
        webbrowser.open(viewer.page)
    return viewer
