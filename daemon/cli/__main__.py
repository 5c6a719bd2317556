import sys

from recalld.daemon.cli import main

sys.exit(main())
