"""Serves on stdin and stdout, in one era only: `python3 -m server --revision 2026-07-28`."""

import argparse

from .methods import Methods
from .protocol import LEGACY, MODERN, Connection

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--revision", choices=[LEGACY, MODERN], required=True)
connection = Connection(modern=parser.parse_args().revision == MODERN)
connection.serve(Methods(connection).table())
