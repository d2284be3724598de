import json as jsonlib

from shipsight.cli import options
from shipsight.cli.show import table


def methods(json: options.Json = False) -> None:
    """List the methods that `train --method` takes."""
    from shipsight.methods import METHODS

    if json:
        listed = [
            {"name": method.name, "summary": method.summary, "settings": method.config().model_dump(mode="json")}
            for method in METHODS
        ]
        print(jsonlib.dumps(listed, indent=2))
    else:
        table(["Method", "What it is"], [[method.name, method.summary] for method in METHODS])
