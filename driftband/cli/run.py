"""`driftband run`: the service, as one process or as the supervisor of several."""

import contextlib
import logging
import signal
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from driftband.cli.options import add_brokers_flag, add_calibration_flags, add_settings_flags, settings_from
from driftband.cli.progress import explain_compilation
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.supervisor import supervise, supervised
from driftband.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_flags(parser)
    add_brokers_flag(parser)
    add_calibration_flags(parser)
    parser.add_argument(
        "--state-dir", dest="set:state.dir", type=Path, metavar="DIR", help="a state folder of 0.1.0, to take in"
    )
    parser.add_argument(
        "--recover", dest="set:state.recover", action="store_const", const=True, help="go on from lost state"
    )
    parser.add_argument("--until-caught-up", action="store_true", help="stop at what is the end of the input now")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes on this machine (1)")
    parser.add_argument("--process-id", type=int, metavar="I", help="in a cluster, this process's place, from 0")
    parser.add_argument("--addresses", metavar="HOST:PORT,...", help="in a cluster, every process's address")
    parser.add_argument("--supervised", type=Path, help=SUPPRESS)


def stop_on_signals() -> Retry:
    retry = Retry()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(retry, "stop_requested", True))
    return retry


def execute(arguments: Namespace) -> int:
    retry = stop_on_signals()
    addresses = arguments.addresses.replace(";", ",").split(",") if arguments.addresses else []
    if arguments.workers < 1:
        raise UserError("--workers takes a number of processes, 1 or more")
    if (addresses or arguments.process_id is not None) and arguments.process_id not in range(len(addresses)):
        raise UserError("a cluster needs both --addresses and a --process-id that counts into them from 0")
    if not all(address.rpartition(":")[2].isdigit() and ":" in address for address in addresses):
        raise UserError("--addresses takes HOST:PORT for each process, separated by commas")
    settings = settings_from(arguments)
    if arguments.workers > 1 and not arguments.supervised:
        if addresses:
            raise UserError("give --workers or --addresses, not both")
        return 0 if retry.stop_requested else supervise(arguments.words, arguments.workers)

    from driftband.dataflows.run import Cluster, run
    from driftband.observe import logs

    logs.configure(settings)
    explain_compilation(logging.getLogger("driftband").info)
    with supervised(arguments.supervised) if arguments.supervised else contextlib.nullcontext():
        cluster = Cluster(arguments.process_id or 0, addresses)
        run(settings, retry, cluster, until_caught_up=arguments.until_caught_up)
    return 0
