"""`driftband check`: a dry run on a sample of the input topics. It writes nothing."""

from argparse import ArgumentParser, Namespace

from driftband.cli.options import add_brokers_flag, add_settings_flags, settings_from
from driftband.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_flags(parser)
    add_brokers_flag(parser)
    parser.add_argument(
        "--sample", type=int, default=20_000, metavar="N", help="messages to read from each topic (20000)"
    )


def execute(arguments: Namespace) -> None:
    if arguments.sample < 1:
        raise UserError("--sample takes a number of messages, 1 or more")
    settings = settings_from(arguments)

    from driftband.cli.check.trial import check
    from driftband.cli.check.wording import describe, fault
    from driftband.cli.progress import explain_compilation

    explain_compilation()
    findings = check(settings, arguments.sample)
    print(*describe(findings), sep="\n", flush=True)
    if problem := fault(findings):
        raise UserError(problem)
