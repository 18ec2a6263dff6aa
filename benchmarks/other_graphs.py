"""The untuned default beside the searched training-free baseline, on graphs that are not the paper's.

python -m benchmarks.other_graphs
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from rich.console import Console

import pgcl_dist

HOMOPHILIES = (0.0, 0.4, 0.8)


def main() -> None:
    with TemporaryDirectory() as scratch:
        configs, names = Path(scratch, "configs"), ["demo"]
        for homophily in HOMOPHILIES:
            path = Path(scratch, f"homophily-{homophily}")
            pgcl_dist.generate_graph(path, 10_000, 50_000, 128, 6, homophily)
            names.append(str(path))
        configs.mkdir()
        for number, name in enumerate(names):
            (configs / f"{number}.yaml").write_text(yaml.safe_dump({"data": {"name": name}}))
        rows, out = ["default", "untrained", "pca"], Path(scratch, "out")
        Console(width=120).print(pgcl_dist.reproduce(configs, "tracking.enabled=false", only=rows, out=out))


if __name__ == "__main__":
    main()
