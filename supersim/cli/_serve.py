"""`supersim serve`: the dashboard."""

from pathlib import Path
from typing import Annotated

import supersim as ss
from supersim.cli._flags import FixedSeed, Options, Settings, Trust, argument, flag, load, pairs


def serve(
    scenario: Annotated[
        str | None,
        argument("A name, a .toml file or a result. By default, all scenarios."),
    ] = None,
    port: Annotated[int, flag("By default, 5006.", "P")] = 5006,
    option: Options = None,
    settings: Settings = None,
    seed: FixedSeed = 1,
    trust: Trust = False,
    weights: Annotated[list[Path] | None, flag("Of a renderer that you trained.", "FILE")] = None,
    show: Annotated[bool, flag("Open it in the browser.", None, "--show")] = False,
    address: Annotated[
        str, flag("Where to listen. By default, on this machine only.", "IP")
    ] = "127.0.0.1",
    allow_websocket_origin: Annotated[
        list[str] | None, flag("A name under which visitors reach it.", "HOST:PORT")
    ] = None,
    max_upload: Annotated[str, flag('By default, "20 MB".', "SIZE")] = "20 MB",
    max_memory: Annotated[
        str, flag('For a world, an experiment or a fit. By default, "1 GB".', "SIZE")
    ] = "1 GB",
    max_worlds: Annotated[int, flag("In an experiment. By default, 2000.", "N")] = 2000,
    max_minutes: Annotated[float, flag("For an experiment or a fit. By default, 10.", "N")] = 10,
    max_visitors: Annotated[int, flag("At one time. By default, 20.", "N")] = 20,
    basic_auth: Annotated[
        str | None, flag("Panel's: a password, or a JSON file of users.", "TEXT")
    ] = None,
    cookie_secret: Annotated[str | None, flag("Panel's. By default, a random one.", "TEXT")] = None,
    oauth: Annotated[
        list[str] | None,
        flag("Any of Panel's --oauth-KEY options, as in provider=github.", "KEY=VALUE"),
    ] = None,
) -> None:
    """Serve a live dashboard of a scenario, or a gallery of them all."""
    from supersim.core import whole_number
    from supersim.engine.state import in_bytes
    from supersim.io.models import models_of
    from supersim.io.results import open_result
    from supersim.viz import Dashboard, Limits, oauth_options, serve as serve_dashboards

    if scenario is None and (option or settings or weights):
        raise ss.ModelError("--option, --set and --weights need a scenario.")
    whole_number(port, "--port", 1, 65_535)
    whole_number(seed, "--seed", 0)
    whole_number(max_visitors, "--max-visitors", 1)
    whole_number(max_worlds, "--max-worlds", 1)
    if not max_minutes > 0:
        raise ss.ModelError(f"--max-minutes must be above 0, but got {max_minutes:g}.")
    in_bytes(max_memory)
    limits = Limits(in_bytes(max_upload), max_worlds, max_memory, max_minutes)
    renderers = [ss.render.Renderer.load(path) for path in weights or ()]
    is_result = Path(scenario or "").suffix.lower() in (".nc", ".zarr")
    result = open_result(scenario) if scenario and is_result else None

    def dashboard(name: str) -> Dashboard:
        if result is None or option or isinstance(found := models_of(result, (), trust), ss.Model):
            model, found = load(name, option, settings, trust), {}
        else:
            model = next(iter(found.values())).with_params(pairs(settings, "--set"))
        return Dashboard(model, result, seed, limits, found, renderers)

    dashboards = {
        name: dashboard(name) for name in ([scenario] if scenario else ss.scenarios.names())
    }
    serve_dashboards(
        dashboards,
        port=port,
        address=address,
        origins=allow_websocket_origin,
        visitors=max_visitors,
        show=show,
        basic_auth=basic_auth,
        cookie_secret=cookie_secret,
        **oauth_options(pairs(oauth, "--oauth")),
    )
