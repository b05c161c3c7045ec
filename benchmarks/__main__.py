"""`python -m benchmarks` lists the benchmarks, and `python -m benchmarks NAME ...` runs one."""

import ast
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).parent


def benchmarks():
    """Each benchmark's module and docstring, by name. A benchmark's docstring gives its command.

    The files are parsed and not imported, since most need a peer that may not be installed.
    """
    found = {}
    for path in sorted(HERE.rglob("[!_]*.py"), key=lambda path: path.stem):
        text = ast.get_docstring(ast.parse(path.read_text())) or ""
        if f"python -m benchmarks {path.stem}" in text:
            module = ".".join(path.relative_to(HERE.parent).with_suffix("").parts)
            found[path.stem] = module, text
    return found


def main(name=None, *arguments):
    known = benchmarks()
    if name in (None, "-h", "--help"):
        print("python -m benchmarks NAME [--help | ARGUMENTS]\n")
        for each, (_, text) in known.items():
            print(f"{each:17}{text.splitlines()[0]}")
    elif name not in known:
        sys.exit(f"There is no benchmark called {name}. Choose from: {', '.join(known)}.")
    elif "--help" in arguments:
        print(known[name][1])
    else:
        sys.argv[1:] = arguments
        runpy.run_module(known[name][0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
