"""The `pdfbayes` command. Heavy imports wait until a command needs them."""

import argparse
import gc
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from pdfbayes import __version__
from pdfbayes.cli import cards
from pdfbayes.errors import InputError, unknown
from pdfbayes.io.atomic import replacing

BAD_INPUT = 2
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def main() -> NoReturn:
    """Set this process up for one command, run it and exit."""
    # Imports, parsing and tracing make millions of objects that live on; do not keep scanning them.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-ups run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal has χ²
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    parser, commands = _parser()
    try:
        if arguments and not arguments[0].startswith("-") and arguments[0] not in commands:
            raise InputError(unknown("command", arguments[0], commands))
        options = vars(parser.parse_args(arguments or ["--help"]))
        for key in options.keys() & {"seed", "error_on_error"}:  # each stands for a --set
            if (value := options.pop(key)) is not None:
                options["overrides"] = [*options["overrides"], f"{key}={value}"]
        return options.pop("command")(**options)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = _Parser(
        prog="pdfbayes",
        description="Bayesian fits for particle physics. Start with: pdfbayes run hera",
        epilog="Exit status: 0 success, 2 bad input, 3 finished but not converged.",
    )
    parser.add_argument("--version", action="version", version=f"pdfbayes {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, function: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        added.set_defaults(command=function)
        return added

    run = command("run", _run).add_argument
    _card_options(run)
    combine = command("combine", _combine).add_argument
    combine(
        "tables", nargs="+", metavar="TABLE", help="CSV, spreadsheet, YAML, or a PDG identifier"
    )
    combine("--error-on-error", metavar="X", help="of every systematic error; by default 0")
    _changes(combine, "sources.lumi.correlation=full")
    for add in (run, combine):
        add(
            "--out",
            type=Path,
            metavar="DIR",
            help="where results go; by default a new results/NAME",
        )
        add("--overwrite", action="store_true", help="replace earlier results in the folder")
    toys = command("toys", _toys).add_argument
    _card_options(toys)
    toys("-n", type=int, required=True, help="the number of toys, at each point of any scan")
    toys("--out", type=Path, required=True, metavar="DIR", help="the same command resumes there")
    toys("--shard", metavar="I/N", help="make only this share; I counts from 0 or from 1")
    toys(
        "--scheduler", metavar="ADDRESS", help="run on this Dask cluster; needs the 'cluster' extra"
    )
    toys("--device", choices=["auto", "cpu", "gpu"], default="auto", help="by default a GPU if any")
    merge = command("merge", _merge).add_argument
    merge("folders", type=Path, nargs="+", metavar="DIR", help="the folders of all shards")
    merge("--out", type=Path, required=True, metavar="DIR", help="where the whole study goes")
    command("examples", _examples)
    command("init", _init).add_argument("name", metavar="NAME", help="a built-in example")
    predict = command("predict", _predict).add_argument
    predict("folder", type=Path, metavar="DIR", help="the results of a parton fit")
    predict("grids", type=Path, nargs="+", metavar="GRID", help="PineAPPL grids or FK tables")
    predict("--json", action="store_true", dest="as_json", help="print a list, one entry per bin")
    predict("--bins", metavar="LIST", help="only these bins of each grid, as in 0,4-9")
    predict("--evolve", action="store_true", help="evolve to an FK table's higher input scale")
    export = command("export", _export).add_argument
    export("folder", type=Path, metavar="DIR", help="the results of a parton fit")
    export("--lhapdf", type=Path, required=True, metavar="FOLDER", help="it names the set")
    export("--hessian", action="store_true", help="symmetric eigenvectors in place of replicas")
    export("--members", type=int, metavar="N", help="how many members follow member 0")
    export("--overwrite", action="store_true", help="replace the set that is in the folder")
    closure = command("closure", _closure).add_argument
    _card_options(closure)
    closure("-n", type=int, default=200, help="the number of simulated data sets; by default 200")
    closure("--truth", default="published", help="'published' (HERAPDF2.0), or a form's best fit")
    closure(
        "--understate",
        action="append",
        default=[],
        metavar="SET=FACTOR",
        help="simulates that data set's systematics so many times larger than quoted",
    )
    closure("--json", action="store_true", dest="as_json", help="print every quantity, as JSON")
    tables = command("tables", _tables).add_argument
    tables("folder", type=Path, metavar="DIR", help="where to write them")
    tables("--overwrite", action="store_true", help="replace tables that are there")
    polynomials = command("polynomials", _polynomials).add_argument
    polynomials("file", type=Path, metavar="FILE", help="the JSON file to write")
    polynomials("--measurements", type=Path, metavar="TABLE", help="by default those of 2012")
    polynomials("--overwrite", action="store_true", help="replace the file")
    return parser, list(commands.choices)


def _card_options(add: Any) -> None:
    add("card", metavar="CARD", help="a YAML file, or the name of a built-in example")
    _changes(add, "q2_min=10")


def _changes(add: Any, example: str) -> None:
    add(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help=f"replaces a value of the card, as in {example} or sampling.ess=1000",
    )
    add("--seed", type=int, metavar="N", help="replaces the card's seed")


def _run(card: str, **options: Any) -> int:
    """Fit a card, and write posterior.nc, summary.json and report.html."""
    cards.locate(card)  # a mistyped name need not wait for JAX
    from pdfbayes.cli.run import run

    return run(card, **options)


def _combine(**options: Any) -> int:
    """Combine the measurements in a table with the columns name, value, stat and systematics."""
    from pdfbayes.cli.run import combine

    return combine(**options)


def _toys(card: str, **options: Any) -> int:
    """Simulate and fit many data sets, for expected limits, discovery, coverage or calibration."""
    cards.locate(card)
    from pdfbayes.cli.toys import run

    return run(card, **options)


def _merge(**options: Any) -> int:
    """Join the shards of a study of toys."""
    from pdfbayes.cli.toys import merge

    return merge(**options)


def _closure(card: str, **options: Any) -> int:
    """Fit data simulated from known partons, and print how often the intervals hold the truth."""
    from pdfbayes.models.pdf.closure.command import run

    return run(card, **options)


def _examples() -> int:
    """List the built-in examples."""
    for name, path in cards.examples().items():
        print(f"{name:13}{path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")
    return 0


def _init(name: str) -> int:
    """Write an example's commented card to NAME.yaml, to edit."""
    source = cards.example(name)
    target = Path(source.name)
    if target.exists():
        raise InputError(f"{target} already exists. Move or delete it first.")
    with replacing(target) as partial:
        partial.write_bytes(source.read_bytes())
    print(f"Wrote {target}. Edit it, then: pdfbayes run {target}")
    return 0


def _predict(**options: Any) -> int:
    """Print the posterior of every bin of PineAPPL grids; needs the 'grids' extra."""
    from pdfbayes.models.pdf.commands import predict

    return predict(**options)


def _export(**options: Any) -> int:
    """Write a parton fit as an LHAPDF6 set, with α_s per member."""
    from pdfbayes.models.pdf.commands import export

    return export(**options)


def _tables(**options: Any) -> int:
    """Build the shipped DIS and evolution tables; needs the 'theory' extra."""
    from pdfbayes.models.pdf.build import build

    return build(**options)


def _polynomials(**options: Any) -> int:
    """Compute the predictions of the rare B-decay fit; needs the 'flavio' extra."""
    from pdfbayes.models.b_decays.commands import build

    return build(**options)
