"""Runs the jobs of workloads/stacks alone and under `xplainer run`."""

from command import ROOT
from twins import captured


def stack_twins(folder, name, *arguments, variables=None, options=()):
    body = f"""
        import runpy
        sys.path.insert(0, {str(ROOT)!r})
        sys.argv[1:] = {list(map(str, arguments))}
        os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", **{variables or {}})
        runpy.run_module("workloads.stacks.{name}", run_name="__main__", alter_sys=True)
    """
    return captured(folder, body, options=options)


def line_of(name, text):
    lines = (ROOT / "workloads" / "stacks" / f"{name}.py").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def settings_of(summary):
    return {row["setting"]: row["value"] for row in summary["settings"]}


def phases_of(summary):
    return {row["phase"]: row for row in summary["whole_run"]}


def samples_in_a_step(summary, unit="samples"):
    return summary["efficiency"][0][f"{unit}_per_step"]
