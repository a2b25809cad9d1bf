import sys

from pysample.cli import main

sys.exit(main())
