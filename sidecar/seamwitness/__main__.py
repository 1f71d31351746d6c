import sys

from seamwitness.cli import main

sys.exit(main())
