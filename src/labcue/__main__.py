"""python -m labcue"""

from labcue.cds.cli import main

if __name__ == "__main__":
    main()
