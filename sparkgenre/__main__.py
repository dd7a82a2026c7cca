import sys

from sparkgenre.cli import main

sys.exit(main())
