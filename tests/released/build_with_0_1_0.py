"""Run by release 0.1.0's own code: fills a workspace, and notes what that release said about it.

Usage: python build_with_0_1_0.py DATA FOLDER
"""

import json
import sys
from pathlib import Path

import av

import search

# That release passes an option which PyAV has since dropped. It decodes the same pictures without it.
open_video = av.open
av.open = lambda *arguments, metadata_errors=None, **options: open_video(*arguments, **options)


def main(data, folder):
    from search.cluster import connected

    home, spaces = {"workspace": folder / "workspace"}, json.loads((folder / "spaces.json").read_text())
    search.prepare(data, "data", **home)
    with connected(0, 1):
        for name, space in spaces.items():
            search.run_search(space, "data", name, **home)
        search.confirm("tools", top=2, seeds=2, **home)
    said = {"tests": {}, "phases": {}}
    inputs = {"pictures": data / "videos/video06.mp4", "tools": data / "tool_annotations/video06-tool.txt"}
    for name, source in inputs.items():
        for row in search.search_status(name, **home)["leaderboard"]:
            model = f"{name}-{row['trial']}"
            said["tests"][model] = search.score_on_test(name, trial=row["trial"], **home)
            search.promote(name, model, trial=row["trial"], **home)
            prediction = search.load_model(model, **home).predict(source, fps=5)
            said["phases"][model] = [str(source), prediction.phases, prediction.confidence.tolist()]
    said["status"] = {name: search.search_status(name, **home) for name in spaces}
    said["models"] = search.list_models(**home)
    (folder / "said.json").write_text(json.dumps(said))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
