import sys

from driftband.cli import main

sys.exit(main())
